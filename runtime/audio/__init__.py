"""Audio files, read and written with FFmpeg's libraries. Only a child process imports it."""
