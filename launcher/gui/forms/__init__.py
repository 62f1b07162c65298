"""The dialogs that get or make a model, and their parts."""
