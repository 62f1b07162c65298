import os

from build_spec.stub import locks


def test_a_folder_is_discarded_only_once_nobody_holds_it(tmp_path):
    marker = tmp_path / "copy" / "marker"
    marker.parent.mkdir()
    held = locks.hold(marker)
    locks.discard_unless_held(marker)
    assert list(tmp_path.iterdir()) == [marker.parent]
    os.close(held)
    locks.discard_unless_held(marker)
    assert list(tmp_path.iterdir()) == []
