"""The first screen: choose a model, and see that it fits."""
