"""What record.py has kept of each release."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent / "recorded"
# Stands for the folder in which a file was written.
ROOT = "{ROOT}"


@dataclass(frozen=True)
class Recording:
    folder: Path

    def __getitem__(self, name):
        return json.loads((self.folder / f"{name}.json").read_bytes())

    def keep(self, name, table):
        """One entry to a line."""
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
        (self.folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

    def keep_file(self, path, root, name=None):
        kept = self.folder / "files" / (name or path.name)
        kept.parent.mkdir(exist_ok=True)
        kept.write_bytes(path.read_bytes().replace(root.as_posix().encode(), ROOT.encode()))

    def restore(self, name, path, root=None):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self.folder / "files" / name, path)
        if root:
            path.write_bytes(path.read_bytes().replace(ROOT.encode(), root.as_posix().encode()))
        return path


def recordings():
    return [Recording(folder) for folder in sorted(FOLDER.iterdir())]
