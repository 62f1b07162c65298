import tempfile

import pytest

from launcher.models import sparse
from launcher.models.header_only import example_table, write_header_only_model
from launcher.units import GIB, MIB
from runtime.errors import UsageError


@pytest.fixture
def refusals(stores, monkeypatch):
    """The next so many files are on a drive without sparse files."""
    left, mark = [], sparse._mark_sparse

    def mark_or_refuse(file):
        if left:
            raise left.pop()
        mark(file)

    (stores / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(stores / "temporary"))
    monkeypatch.setattr(sparse, "_mark_sparse", mark_or_refuse)
    return lambda count: left.extend([OSError("Incorrect function")] * count)


@pytest.mark.parametrize(("count", "place"), [(0, "temporary"), (1, "pannier_home")])
def test_a_drive_without_sparse_files_is_passed_over(stores, refusals, count, place):
    refusals(count)
    with sparse.sparse_folder() as folder:
        assert folder.parent == stores / place
        path = write_header_only_model(folder / "m.gguf", *example_table("72b"))
        assert path.stat().st_size > 40 * GIB
    assert not [*(stores / place).iterdir()]


def test_with_no_such_drive_no_zeros_are_written(stores, refusals):
    refusals(3)
    with pytest.raises(UsageError, match=r"temporary or .*pannier_home\. Set TMPDIR"):
        sparse.sparse_folder().__enter__()
    with pytest.raises(UsageError, match="sparse file"):
        write_header_only_model(stores / "m.gguf", *example_table("72b"))
    assert (stores / "m.gguf").stat().st_size < MIB
