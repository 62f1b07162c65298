"""The KV cache, and the conversations that are saved from it."""
