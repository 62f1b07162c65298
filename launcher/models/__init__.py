"""Model files: reading, fetching and converting them."""
