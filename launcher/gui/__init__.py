"""The window. It only shows and asks: its child serves."""
