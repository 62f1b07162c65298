"""The few calls to Windows that Python's library does not wrap. Only Windows can import them."""
