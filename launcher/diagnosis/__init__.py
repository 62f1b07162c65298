"""Turns what a dead engine has left into a cause and a remedy."""
