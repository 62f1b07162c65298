"""Decides each tensor's type, and has the engine write it."""
