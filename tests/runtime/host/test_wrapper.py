from types import SimpleNamespace

from runtime.host import link


def test_a_wrapper_in_a_folder_with_a_space(monkeypatch):
    monkeypatch.setattr(link, "os", SimpleNamespace(name="nt"))
    typed = r'"C:\Program Files\w.exe" C:\O' + "'Neil #1"
    assert link._words(typed) == [r"C:\Program Files\w.exe", r"C:\O'Neil", "#1"]
