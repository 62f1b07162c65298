"""The request fields that dialects share."""
