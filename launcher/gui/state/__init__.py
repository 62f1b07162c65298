"""What the window shows, without its widgets."""
