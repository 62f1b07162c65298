"""HTTP: access control, and one module for each dialect."""
