"""The library, and the ways to get or make a model."""
