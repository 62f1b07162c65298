import time

from runtime.files import replacing


def test_a_file_is_replaced_although_another_was_reading_it(tmp_path, monkeypatch):
    path = tmp_path / "stories.json"
    path.write_text("old")
    with path.open() as reader:
        monkeypatch.setattr(time, "sleep", lambda _: reader.close())
        with replacing(path) as draft:
            draft.write_text("new")
    assert [(x.name, x.read_text()) for x in tmp_path.iterdir()] == [("stories.json", "new")]
