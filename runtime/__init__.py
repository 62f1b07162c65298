"""Runs a model: the engine, the processes around it and the HTTP API."""

from runtime import engine_pin

__version__ = "0.2.0"
ENGINE = f"llama-cpp-python {engine_pin.VERSION}"
