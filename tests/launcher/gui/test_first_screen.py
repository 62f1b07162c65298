import json
import shutil
from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel

from launcher.gui.model_page.memory_bar import MemoryBar
from launcher.gui.model_page.other_machine import parse_machine
from launcher.gui.wording import change_text, with_labels
from launcher.units import GIB, MIB
from runtime.errors import UsageError
from tests.support import tiny_models
from tests.support.pannier import run
from tests.support.settings import chosen
from tests.support.system import IS_WINDOWS
from tests.support.window import until


@pytest.fixture
def two_cards(start, model_72b):
    user = start(model_72b)
    user.simulate("24, 10", "64")
    user.settled()
    return user


def layers(user):
    return [device.layers for device in user.plan().devices]


def bars(user):
    return [each.bar for each in user.window.model_page.memory.rows]


def test_the_first_run_says_what_a_model_is_and_offers_the_starter(start):
    user = start()
    assert "Pannier" in user.window.windowTitle()
    for words in (".gguf", "Hugging Face", "Test the installation", "272 MB", "of RAM free"):
        user.sees(words)
    assert not user.button("Launch").isEnabled()


def test_the_card_shows_the_models_facts(two_cards):
    for fact in ("llama", "72.29 B", "40.8 GiB", "Q4_K_M", "32,768"):
        assert fact in two_cards.text


def test_without_a_gpu_there_is_one_bar_and_nothing_to_place(start, model):
    user = start()
    user.press("Choose a model")
    user.pick(model)
    user.sees("It fits")
    assert "no GPU" in user.text and "Placement" not in user.text
    (ram,) = bars(user)
    names = [part.name for part in ram.parts]
    assert names == ["Used by others", "Weights", "KV cache", "Compute", "Free", "Reserve"]


def test_the_picture_is_the_commands_plan(two_cards, model_72b):
    two_cards.type(two_cards.window.model_page.controls.context, "10000")
    two_cards.settled()
    flags = ("--gpus", "24G,10G", "--ram", "64G", "--contextsize", 10000, "--json")
    expected = json.loads(run("plan", model_72b, *flags).stdout)["devices"]
    for bar, device in zip(bars(two_cards), expected, strict=True):
        sizes = {part.name: part.size_bytes for part in bar.parts}
        assert sizes["Weights"] == device["weights_bytes"]
        assert sizes["KV cache"] == device["cache_bytes"]
        assert sizes["Compute"] == device["compute_bytes"] + device["other_bytes"]
        assert sum(sizes.values()) == device["free_bytes"]


def test_the_picture_follows_the_slider_before_the_engine_is_asked(two_cards):
    live_plan, slider = two_cards.window.live_plan, two_cards.window.model_page.controls.slider
    live_plan._rest.setInterval(10**7)
    slider.setSliderDown(True)
    drafts = {}
    for _ in range(4):
        slider.setValue(slider.value() + 2)
        until(lambda: not live_plan.preview.stale)
        assert live_plan.preview.pending
        caches = [
            x.size_bytes for bar in bars(two_cards) for x in bar.parts if x.name == "KV cache"
        ]
        drafts[chosen(two_cards.settings)["contextsize"]] = sum(caches)
    # 5,120 MiB at 2,048 tokens, as the real model logged it.
    assert drafts == {tokens: tokens * 2.5 * MIB for tokens in (6144, 8192, 12288, 16384)}


def test_layers_split_and_cards_can_be_edited_and_one_click_undoes_it(two_cards):
    user, page = two_cards, two_cards.window.model_page
    automatic = layers(user)
    assert f"Suggested: {sum(automatic[:2])} layers" in user.text
    user.type(page.controls.layers, "30")
    user.type(page.controls.ratio, "2:1")
    assert layers(user) == [20, 10, 51]
    user.type(page.memory.rows[1].layers, "4")
    assert layers(user) == [20, 4, 57]
    assert f"Suggested: {sum(automatic[:2])} layers" in user.text
    user.press("Use CUDA0")
    assert layers(user)[0] == 0 < layers(user)[1]
    assert "switched off" in user.text
    user.press("Automatic placement")
    assert layers(user) == automatic
    assert set(chosen(user.settings)) == {"model_param"}


def test_a_bad_ratio_is_explained_and_changes_nothing(two_cards):
    two_cards.type(two_cards.window.model_page.controls.ratio, "most")
    assert "one number for each GPU" in two_cards.text
    assert "tensor_split" not in chosen(two_cards.settings)


def test_overflow_is_said_in_words_and_a_click_mends_it(two_cards):
    two_cards.type(two_cards.window.model_page.controls.layers, "70")
    assert two_cards.plan().problem
    assert "does not fit" in two_cards.text and "GiB too much" in two_cards.text
    assert "too much" in bars(two_cards)[0].accessibleDescription()
    two_cards.press("Automatic placement")
    assert not two_cards.plan().problem


def test_an_alternative_is_one_click_and_gives_what_it_promised(two_cards):
    promised = two_cards.settled().advice.alternatives[0].plan
    two_cards.press("Half-size KV cache")
    # Its own dry run may find room for another matrix.
    assert replace(two_cards.plan().spec, tensor_overrides=()) == replace(
        promised.spec, tensor_overrides=()
    )
    assert two_cards.plan().gpu_weights_bytes >= promised.gpu_weights_bytes
    two_cards.window.model_page.trade_offs.boxes["quantkv"].setCurrentText("Full size (f16)")
    assert "quantkv" not in chosen(two_cards.settings)


def test_a_context_that_is_too_long_is_offered_the_longest_that_fits(start, model_72b):
    user = start(model_72b, "--contextsize", 32768)
    user.simulate("", "64")
    assert user.plan().problem
    user.press("Context 9216")
    assert not user.plan().problem
    user.type(user.window.model_page.controls.context, "10240")
    assert user.plan().problem


def test_another_machines_plan_cannot_be_launched(start, model):
    user = start(model)
    user.simulate("8")
    user.sees("It fits on that machine")
    assert not user.button("Launch").isEnabled()
    user.press("Back to this machine")
    assert len(user.plan().devices) == 1
    assert user.button("Launch").isEnabled()


def test_a_broken_file_is_diagnosed_before_any_launch_and_again_once_whole(start, model, tmp_path):
    path = tmp_path / "half.gguf"
    path.write_bytes(model.read_bytes()[:-100_000])
    user = start()
    user.drop(path)
    user.sees("half.gguf is incomplete")
    assert not user.button("Launch").isEnabled()
    shutil.copy(model, path)
    user.press("Check again")
    user.sees("It fits")


def test_a_fault_that_only_the_engine_finds_is_shown_too(start, tmp_path):
    path = tiny_models.write_model(
        tmp_path / "lacking.gguf", edit_shapes=lambda shapes: shapes.pop("blk.1.ffn_up.weight")
    )
    user = start(path)
    user.sees("ffn_up")
    assert not user.button("Launch").isEnabled()


def test_metadata_stays_plain_text(start, tmp_path):
    name = "<b>Bold</b><img src=x> & \x1b" + "w" * 5000
    # Windows forbids angle brackets in a file's name.
    file_name = "&;model&.gguf" if IS_WINDOWS else "<model>&.gguf"
    user = start(tiny_models.write_model(tmp_path / file_name, metadata={"general.name": name}))
    width = user.window.width()
    user.sees("<b>Bold</b><img src=x> & \\x1b")
    assert file_name in user.text
    assert {x.textFormat() for x in user.window.findChildren(QLabel) if "<" in x.text()} == {
        Qt.TextFormat.PlainText
    }
    assert user.window.minimumSizeHint().width() <= width


def test_the_slider_works_by_keyboard(start, model):
    user = start(model)
    user.settled()
    QTest.keyClick(user.window.model_page.controls.slider, Qt.Key.Key_Left)
    assert user.plan().spec.context_tokens == 3584
    user.press("Automatic context")
    assert user.plan().spec.context_tokens == 4096


@pytest.mark.parametrize("typed", ["24, 10", "24 10", "24GB + 10 GiB", " 24g,10240M "])
def test_card_sizes_as_people_type_them(typed):
    assert [gpu.free_bytes for gpu in parse_machine(typed, "").gpus] == [24 * GIB, 10 * GIB]


@pytest.mark.parametrize("typed", ["RTX 3090", "2x24", "-8", "24576", "7,5"])
def test_card_sizes_that_could_be_misread_are_refused(typed):
    with pytest.raises(UsageError):
        parse_machine(typed, "")


def test_remedies_name_fields_in_place_of_flags():
    assert with_labels("Add --autofit, or lower --contextsize. See --help, a/--port.") == (
        "Turn on “Always place automatically”, or lower “Context size”. See --help, a/--port."
    )
    assert change_text(["--port", "5002"]) == "Set Port to 5002"
    assert change_text(["--lora", ""]) == "Reset LoRA adapter"
    assert change_text(["--noshift"]) == "Turn off Context shift"


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("To keep it, add --threads 5.", "To keep it, set “Threads” to 5."),
        ("To change that, add --gpulayers -1.", "To change that, set “GPU layers” to automatic."),
        ("Add --flashattention.", "Turn on “Flash attention”."),
        ("add --useswa", "turn off “Full-size SWA cache”"),
        ("It lacks music (musicllm, musicdiffusion).", "It lacks music."),
        ("With usecpu, no rpctargets.", "With “CPU only”, no “Workers”."),
        (
            'Its key "usecpu" in /usecpu/a, and its port.',
            'Its key "usecpu" in /usecpu/a, and its port.',
        ),
    ],
)
def test_notices_read_as_sentences_in_the_window(message, shown):
    assert with_labels(message) == shown


def test_each_trade_off_shows_what_it_moves(two_cards):
    user, card = two_cards, two_cards.window.model_page.trade_offs
    user.type(user.window.model_page.controls.context, "4096")
    user.settled()
    assert not card.boxes["moecpu"].isVisible()
    card.boxes["quantkv"].setCurrentText("Half size (q8_0)")
    user.sees("KV cache 5.3 GiB, was 10.0 GiB")
    for key, text in (("batchsize", "2,048 tokens"), ("noflashattention", "Off"), ("threads", "1")):
        user.settled()
        card.boxes[key].setCurrentText(text)
        # On a busy machine, one thread may be measured to read as fast as two.
        told = (", was", ", as before") if key == "threads" else (", was",)
        until(lambda key=key, told=told: any(x in card.effects[key].text() for x in told))
    keys = {"quantkv": "q8_0", "batchsize": 2048, "noflashattention": True, "threads": 1}
    assert keys.items() < chosen(user.settings).items()


def test_experts_are_moved_to_ram_from_the_first_screen(start, tiny):
    user = start(tiny["experts"], "--autofit")
    user.simulate("8")
    before = user.plan().devices[-1].use.weights_bytes
    user.window.model_page.trade_offs.boxes["moecpu"].setCurrentText("Of all layers")
    assert user.plan().devices[-1].use.weights_bytes > before


def test_a_slow_plan_is_amber_and_names_a_quantisation_that_would_fit(start, model_72b):
    user = start(model_72b)
    user.simulate("24 16", "64")
    user.sees("but will be slow")
    user.sees("would fit in VRAM")
    assert user.window.model_page.memory.verdict.property("role") == "slow"
    assert user.button("Find IQ").isEnabled()


def test_no_way_to_make_it_fit_needs_more(start, model_72b):
    user = start(model_72b, "--quantkv", "q8_0", "--gpulayers", 70)
    user.simulate("24 10", "64")
    user.settled()
    user.sees("Ways to make it fit")
    assert "full-quality" not in user.text


def test_another_machine_ends_with_a_config_and_can_be_left_from_any_state(
    start, config, model, tmp_path
):
    user = start(model)
    user.simulate("8")
    user.settled()
    user.sees("is assumed to have")
    assert not bars(user)[-1].has_scale
    (tmp_path / "broken.gguf").write_text("<html>")
    user.drop(tmp_path / "broken.gguf")
    user.sees("web page")
    assert user.button("Back to this machine")
    user.drop(config())
    user.sees("✓ It fits\n")
    assert "Back to this machine" not in user.text


def test_the_title_is_the_files_name_unless_that_says_nothing(start, tmp_path):
    user = start()
    for name, title in (("Hermes-3-Q4_K_M", "Hermes-3\n"), ("ggml-model-f16", "notebooks\n")):
        path = tmp_path / f"{name}.gguf"
        user.drop(tiny_models.write_model(path, metadata={"general.name": "notebooks"}))
        user.sees(f"{title}{name}.gguf")


def test_a_new_plan_leaves_a_half_typed_number_alone(two_cards):
    field, before = two_cards.window.model_page.controls.layers, two_cards.plan().spec.gpu_layers
    two_cards.window.activateWindow()
    until(two_cards.window.isActiveWindow)
    two_cards.type(field, "3", enter=False)
    two_cards.window.document.apply_flags(["--quantkv", "q4_0"])
    assert two_cards.plan().spec.gpu_layers > before
    assert field.cleanText() == "3"


def test_a_shortcut_takes_the_number_that_is_being_typed(two_cards):
    user, page = two_cards, two_cards.window.model_page
    for field, text, words in (
        (page.controls.context, "2048", "--contextsize 2048"),
        (page.controls.layers, "30", "--gpulayers 30"),
        (page.controls.ratio, "2 1", "--tensor_split 2 1"),
    ):
        user.window.activateWindow()
        until(user.window.isActiveWindow)
        user.type(field, text, enter=False)
        user.window.live_plan.refresh()
        user.settled()
        user.menu("Copy command line")
        assert until(lambda words=words: words in QApplication.clipboard().text())
    user.type(page.controls.ratio, "0 0", enter=False)
    user.menu("Save")
    assert not user.dialog and "one number for each GPU" in user.text


def test_the_bars_legend_is_whole_at_any_width(start, model):
    user = start(model)
    user.settled()
    for width in (1060, 760):
        user.window.resize(width, 670)
        QApplication.processEvents()
        (bar,) = user.window.findChildren(MemoryBar)
        until(lambda bar=bar: bar.height() >= bar.heightForWidth(bar.width()))
