import re
import tarfile

import pytest

from build_spec.engine_source import source_archive


@pytest.fixture(scope="session")
def templates():
    """Real models' templates, from the engine's source."""
    with tarfile.open(source_archive()) as archive:
        members = (
            x for x in archive if re.search(r"llama.cpp/models/templates/.*\.jinja$", x.name)
        )
        return {x.name.rpartition("/")[2]: archive.extractfile(x).read().decode() for x in members}
