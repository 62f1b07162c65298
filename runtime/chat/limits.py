"""What one rendering of a chat template may cost."""

DEADLINE_S = 5
MEMORY_LIMIT_BYTES = 1 << 30
