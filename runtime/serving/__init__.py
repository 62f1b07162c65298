"""Which models are loaded, and who may use them. It knows nothing of HTTP."""
