"""The server, and what every request and reply passes through."""
