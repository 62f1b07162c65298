"""Writes docs/reference/errors.md from the source: `python3 -m build_spec.error_reference`."""
