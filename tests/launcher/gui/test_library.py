import shutil
from dataclasses import replace
from pathlib import Path

import gguf
import httpx
import psutil
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QApplication, QLineEdit, QMenu

from launcher.library.catalogue import best_for
from launcher.settings.options.companions import PROJECTOR
from launcher.settings.options.text import MODEL
from tests.support import tiny_models
from tests.support.checkpoints import write_checkpoint
from tests.support.hub import Habits
from tests.support.pannier import is_gone
from tests.support.planning import gpu
from tests.support.settings import chosen
from tests.support.system import IS_WINDOWS
from tests.support.window import until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("stores")]
MARKUP = "&lt;a" if IS_WINDOWS else "<b>a"


def library(user):
    user.go_to("Library")
    user.window.library_page.show_local()
    page = user.window.library_page.local
    until(lambda: not page.listing.active)
    return page


def names(page):
    return [row.text(0) for row in page.table.rows if not row.isHidden()]


def fill(user, name, text):
    (field,) = (x for x in user.dialog.findChildren(QLineEdit) if x.accessibleName() == name)
    field.setText(str(text))


def test_a_folder_is_added_filtered_and_a_model_used_with_its_projector(
    start, stores, model, companions
):
    (stores / "mine").mkdir()
    for name, path in {MARKUP: model, "z": model, "mmproj-z": companions["fixed"]}.items():
        shutil.copy(path, stores / "mine" / f"{name}.gguf")
    user = start()
    user.press("See what is on this computer")
    user.sees("No models were found")
    page = library(user)
    page.add_folder()
    user.pick(stores / "mine")
    until(lambda: names(page) == [MARKUP, "z"])
    page.filter.setText("IMAGES")
    assert names(page) == ["z"]
    for name, projector in (("z", str(stores / "mine" / "mmproj-z.gguf")), (MARKUP, "")):
        library(user).filter.clear()
        page.table.choose("name", name)
        user.press("Use this model")
        until(lambda name=name: Path(user.settings[MODEL]).stem == name)
        user.sees("It fits")
        assert (Path(user.settings[MODEL]).stem, user.settings[PROJECTOR]) == (name, projector)


def test_the_first_button_fetches_a_model_that_then_serves(start, hub, stores, model):
    user = start()
    choice = best_for(user.settled().survey.machine)
    checkpoint = {x.name: x for x in write_checkpoint(stores / "checkpoint").iterdir()}
    files = checkpoint if choice.is_checkpoint else {"m-Q4_K_M.gguf": model}
    hub.add(choice.reference.partition(":")[0], files)
    user.sees("Licence: Apache 2.0")
    user.press(f"Get {choice.name}")
    user.sees("is ready")
    assert user.launch()


def test_one_click_each_gets_a_whisper_model_and_a_voice_that_then_serve(start, speech_hub, model):
    user = start(model)
    library(user)
    user.window.library_page.sections.setCurrentRow(user.window.library_page.sections.count() - 1)
    for title, name in (("Whisper model", "Whisper base"), ("voice", "LJSpeech voice")):
        user.press(f"Get the {title}")
        user.sees(f"{name} is ready")
    until(lambda: len(user.plan().residents) == 3)
    flags = httpx.get(f"{user.launch()}/api/extra/version", trust_env=False).json()
    assert flags["transcribe"] and flags["tts"]


def test_a_download_is_chosen_cancelled_and_resumed(start, hub, stores, model, tiny):
    hub.add("a/b", {"m-Q2_K.gguf": model, "m-Q8_0.gguf": tiny["experts"]})
    user = start()
    library(user)
    user.type(user.window.library_page.query, "a/c")
    user.sees("no such repository")
    user.press("OK")

    def download_the_larger():
        user.type(user.window.library_page.query, "a/b")
        user.sees("Licence: mit")
        assert user.dialog.table.chosen["quantisation"] == "Q2_K"
        user.dialog.table.choose("quantisation", "Q8_0")
        user.press("Download")

    hub.habits = Habits(stalls_at=2 << 20)
    download_the_larger()
    user.sees("Downloading m-Q8_0.gguf")
    job = psutil.Process(user.window.downloads.job._child.pid)
    user.press("Cancel")
    user.sees("Cancelled")
    until(lambda: is_gone(job))
    (partial,) = stores.rglob("*.partial")
    hub.habits, hub.sent_bytes, held = Habits(), 0, partial.stat().st_size
    download_the_larger()
    user.sees("is ready")
    assert Path(user.settings[MODEL]).read_bytes() == tiny["experts"].read_bytes()
    assert hub.sent_bytes == tiny["experts"].stat().st_size - held + 2 * (128 << 10)


def test_beside_a_running_model_a_download_is_planned_for_what_was_free_before(start, hub, model):
    hub.add("a/b", {"m-Q4_0.gguf": model})
    user = start(model, "--port", 0)
    user.launch()
    found = user.window.live_plan._planner.last_survey
    machine = replace(found.machine, gpus=(gpu("CUDA0"),))
    user.window.live_plan._planner.last_survey = replace(found, machine=machine)
    library(user)
    user.type(user.window.library_page.query, "a/b")
    user.sees("the best that fits wholly on the GPUs")


def test_a_configs_link_is_downloaded_only_after_the_review(start, hub, config, model):
    hub.files["m.gguf"] = model.read_bytes()
    user = start(config(model_param=f"{hub.elsewhere}/m.gguf"))
    user.sees("Launch downloads it")
    user.press("Launch")
    user.sees("It will:\n• Download http")
    assert hub.sent_bytes == 0
    user.press("Launch")
    user.serving()
    until(lambda: user.settled().model)


def test_a_moved_model_is_offered(start, config, model, home):
    (home / "models").mkdir(parents=True)
    shutil.copy(model, home / "models")
    user = start(config(model_param="D:\\old\\dense.gguf"))
    user.press("Use that file")
    assert user.plan().spec.model_path == home / "models" / "dense.gguf"


def test_convert_explains_a_fault_and_keeps_the_form(start, stores, home):
    folder = write_checkpoint(stores / "tiny", edit=lambda x: x.pop("lm_head.weight"))
    user = start()
    library(user)
    user.press("Convert…")
    fill(user, "Checkpoint", f'"{folder}"')
    user.press("Convert")
    user.sees("lm_head.weight, 1 tensor: missing")
    write_checkpoint(folder)
    user.press("Convert")
    user.sees("is ready")
    assert user.plan().spec.model_path == home / "models" / "tiny-F16.gguf"


def test_quantise_previews_checks_the_recipe_and_reports_the_loss(start, stores, home):
    (home / "models").mkdir(parents=True)
    path = home / "models" / "m-F16.gguf"
    tiny_models.write_model(path, width=256, matrix_type=gguf.GGMLQuantizationType.F16)
    (stores / "recipe").write_text("attn_x=q8_0")
    (stores / "text").write_text("Once upon a time. " * 30)
    user = start()
    page = library(user)
    page.table.choose("name", "m-F16")
    user.press("Quantise…")
    user.sees("5 MiB becomes 1 MiB")
    fill(user, "Recipe", stores / "recipe")
    user.sees("line 1: attn_x matches no tensor")
    assert not user.button("Quantise").isEnabled()
    fill(user, "Recipe", "")
    fill(user, "Test text", stores / "text")
    user.press("Quantise")
    user.sees("KL divergence")
    user.press("Close")
    until(lambda: names(page) == ["m-F16", "m-Q4_K_M"])


def test_quitting_asks_and_leaves_no_draft(start, starter, stores):
    user = start()
    user.window.downloads.job.start(["quantize", starter, str(stores / "out.gguf"), "IQ4_NL"])
    until((stores / "out.gguf.pannier.partial").exists)
    user.window.close()
    user.press("Stop and quit")
    until(user.window.isHidden)
    assert not [*stores.glob("out*")]


def context_menu(page):
    page.table.customContextMenuRequested.emit(QPoint(9, 9))
    menu = until(lambda: [x for x in page.table.findChildren(QMenu) if x.isVisible()])[0]
    menu.hide()
    return {action.text().replace("&", ""): action for action in menu.actions()}


def test_an_opened_file_is_listed_and_its_menu_copies_unlists_and_deletes(start, stores, model):
    paths = [Path(shutil.copy(model, stores / f"{name}.gguf")) for name in "ab"]
    user = start("--port", 0)
    for path in paths:
        user.drop(path)
        user.settled()
    user.launch()
    page = library(user)
    assert names(page) == ["a", "b"]
    page.table.choose("name", "a")
    context_menu(page)["Copy path"].trigger()
    assert QApplication.clipboard().text() == str(paths[0])
    context_menu(page)["Remove from this list"].trigger()
    until(lambda: names(page) == ["b"])
    page.table.choose("name", "b")
    user.press("Delete")
    user.sees("Stop the server first")
    user.press("OK")
    user.press("Stop")
    until(lambda: not user.window.server.active)
    for answer in ("Cancel", "Delete"):
        assert paths[1].exists()
        context_menu(page)["Delete…"].trigger()
        user.sees("cannot be undone")
        user.press(answer)
    until(lambda: names(page) == [])
    assert [path.exists() for path in paths] == [True, False] and not user.settings[MODEL]


def test_an_embedder_is_used_beside_the_text_model(start, home, model, companions):
    (home / "models").mkdir(parents=True)
    path = shutil.copy(companions["embedder"], home / "models" / "vectors.gguf")
    user = start(model)
    library(user).table.choose("name", "vectors")
    user.press("Use this model")
    user.sees("“Embeddings model” is now vectors.gguf")
    assert chosen(user.settings) == {"model_param": str(model), "embeddingsmodel": str(path)}


def test_pieces_are_joined_from_the_model_page(start, stores, model):
    data = model.read_bytes()
    for number, piece in enumerate((data[:900_000], data[900_000:]), 1):
        (stores / f"m.gguf.part{number}of2").write_bytes(piece)
    user = start()
    user.drop(stores / "m.gguf.part2of2")
    user.press("Join the pieces")
    user.press("Use it")
    user.sees("It fits")
