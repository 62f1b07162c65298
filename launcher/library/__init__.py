"""The models that are here or on offer, and which of them fit."""
