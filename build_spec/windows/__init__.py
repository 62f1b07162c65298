"""Builds and tests for Windows on Linux: MinGW compiles the engine, and Wine runs Python."""
