"""Runs a model: the engine, the processes around it and the HTTP API."""

__version__ = "0.1.0"
ENGINE = "llama-cpp-python 0.3.38"
