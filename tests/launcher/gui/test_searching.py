from pathlib import Path

import pytest
from PySide6.QtWidgets import QLineEdit

from launcher.settings.options.text import MODEL
from tests.support import tiny_models
from tests.support.checkpoints import write_checkpoint
from tests.support.hub import TOKEN, Habits
from tests.support.window import until

pytestmark = pytest.mark.slow


def search(user, words):
    user.go_to("Library")
    user.type(user.window.library_page.query, words)
    return user.window.library_page.found


def cells(results, column):
    return [row.text(column) for row in results.table.rows]


def test_names_come_first_then_fits_and_one_click_downloads(start, hub, model):
    for number in range(3):
        hub.add(f"a/zebra-{number}", {"m-Q4_0.gguf": model}, downloads=number)
    hub.habits = Habits(stalls_at=100)
    user = start()
    results = search(user, "zebra")
    until(lambda: cells(results, 0) == ["a/zebra-2", "a/zebra-1", "a/zebra-0"])
    assert cells(results, 3) == [""] * 3
    results.table.choose("name", "a/zebra-1")
    user.press("Cancel the search")
    user.sees("3 results for “zebra”. Cancelled.")
    hub.habits = Habits()
    search(user, "zebra")
    until(lambda: len(results.table.rows) == 3)
    results.table.choose("name", "a/zebra-1")
    until(lambda: cells(results, 3) == ["yes, in RAM"] * 3)
    assert results.table.chosen["name"] == "a/zebra-1"
    user.press("Download")
    user.sees("is ready")
    assert "zebra-1" in user.settings[MODEL]


def test_a_slow_empty_or_failing_hub_has_a_state_of_its_own(start, hub):
    user = start()
    search(user, "zebra")
    user.sees("Nothing was found for “zebra”. Try fewer words.")
    hub.stalls_searches = True
    results = search(user, "--qwen coder")
    until(lambda: len(results.table.rows) == 3)
    user.sees("Searching…")
    hub.stalls_searches, hub.search_fault = False, (500, b"")
    search(user, "nemo")
    user.sees("1 result for “nemo”. Only this computer and the catalogue were searched.")


def test_the_catalogue_is_browsed_by_purpose(start, hub, companions):
    hub.add("nomic-ai/nomic-embed-text-v1.5-GGUF", {"n.Q8_0.gguf": companions["embedder"]})
    user = start()
    user.press("See other models")
    page = user.window.library_page
    until(lambda: len(page.catalogue.table.rows) > 19)
    # Embeddings is the last purpose, above Speech.
    page.sections.setCurrentRow(page.sections.count() - 2)
    assert cells(page.catalogue, 0) == ["Nomic Embed 1.5", "Qwen3 Embedding 0.6B"]
    page.catalogue.table.choose("reference", "nomic-embed")
    user.press("Download 139 MiB")
    user.sees("“Embeddings model” is now n.Q8_0.gguf")


def test_a_gated_model_asks_for_a_token_and_goes_on(start, hub, stores, model):
    hub.add("a/b", {"m-Q4_0.gguf": model}, gated=True)
    user = start()
    search(user, "a/b")
    for words, token in (("needs its licence accepted", "hf_wrong"), ("not know", f" {TOKEN} ")):
        user.sees(words)
        user.type(user.dialog.findChild(QLineEdit), token, enter=False)
        user.press("Save and try again")
    user.sees("Licence: mit")
    user.press("Download")
    user.sees("is ready")
    holders = [x for x in stores.rglob("*") if x.is_file() and TOKEN.encode() in x.read_bytes()]
    assert {path.parent for path in holders} == {stores / "hf_home"}


def test_a_checkpoint_offers_to_convert(start, hub, stores):
    hub.add("a/b", {x.name: x for x in write_checkpoint(stores / "checkpoint").iterdir()})
    user = start()
    search(user, "a/b")
    user.sees("has no GGUF file")
    assert "pannier" not in user.text
    user.press("Convert…")
    user.sees("Convert a checkpoint")
    user.press("Convert")
    user.sees("is ready")
    assert Path(user.settings[MODEL]).name == "b-F16.gguf"


def test_ollamas_layout_leads_to_a_search(start, hub, stores):
    user = start(
        tiny_models.write_model(stores / "blob", metadata={"general.architecture": "gptoss"})
    )
    user.sees("Ollama's own layout")
    user.press("Find its GGUF")
    user.sees("2 results for “gpt-oss”")
