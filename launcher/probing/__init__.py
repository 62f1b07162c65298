"""Asks an engine what a machine has, and what a model would need there."""
