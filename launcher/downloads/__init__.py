"""Fetches files from the Hugging Face hub, and from any other link."""
