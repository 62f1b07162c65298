"""Sizes and speeds as people read them."""

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30


def size_text(size_bytes: float) -> str:
    if size_bytes >= GIB:
        return f"{size_bytes / GIB:,.1f} GiB"
    if size_bytes >= MIB:
        return f"{size_bytes / MIB:,.0f} MiB"
    if size_bytes >= KIB:
        return f"{size_bytes / KIB:,.0f} KiB"
    return f"{size_bytes:.0f} bytes"


def speed_text(tokens_per_s: float) -> str:
    return f"{tokens_per_s:,.{1 if tokens_per_s < 10 else 0}f} tokens/s"
