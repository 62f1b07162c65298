"""The running server: progress, address, figures, failures and log."""
