import sys
from pathlib import Path

from build_spec.error_reference.reference import PAGE, find_errors, reference_page, unreadable_text

root = Path(__file__).parents[2]
entries, unreadable = find_errors(root)
if unreadable:
    sys.exit(unreadable_text(unreadable))
(root / PAGE).write_text(reference_page(entries), encoding="utf-8", newline="\n")
print(f"Wrote {len({entry.message for entry in entries})} messages to {PAGE}")
