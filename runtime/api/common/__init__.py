"""Routes that belong to no one dialect."""
