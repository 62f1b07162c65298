"""Child processes: start, watch and restart them, and explain how they died."""
