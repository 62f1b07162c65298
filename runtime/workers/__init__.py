"""The small engines: one module for each role but text, each in a process of its own."""
