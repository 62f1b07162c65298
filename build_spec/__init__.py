"""Set-up from a checkout. It runs before anything is installed, on the standard library."""
