"""Commands as the window's children, which report through a pipe."""
