"""The place for the window, and the only package that may import PySide6."""
