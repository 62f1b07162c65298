"""Each option, declared once, and the flags and `.kcpps` files that set it."""
