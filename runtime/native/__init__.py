"""The only importer of llama_cpp. It can abort the process, so only children import it."""
