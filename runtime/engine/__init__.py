"""The child process that generates text: scheduler, caches, sampling and stops."""
