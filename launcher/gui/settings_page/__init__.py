"""Every option as a form, generated from its declaration."""
