"""Text to speech: what is said, and the voices that say it."""
