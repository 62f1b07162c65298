import threading
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image as Picture

from runtime import pictures
from runtime.errors import BadRequest
from runtime.protocol import FinishReason, Image, MeasureImage, ProjectorSpec
from runtime.sampling import Dry, Sampling
from tests.support.engine import Engine, distance, small_spec
from tests.support.tiny_companions import file_of, noise

SAME = 0.01


def image(seed, marker="<a>", size=(112, 84)):
    return Image(marker, file_of(noise(seed, size)), size)


@pytest.fixture(params=["dense", "sliding", "hybrid", "planar"])
def spec(request, tiny, companions):
    planar = request.param == "planar"
    model = companions["planar_model"] if planar else tiny[request.param]
    return small_spec(
        model, projector=ProjectorSpec(companions["planar" if planar else "fixed"], 512)
    )


def alone(spec, prompt, *images, reply_tokens=4):
    return Engine(spec).complete(prompt, reply_tokens, images=images, sampling=GREEDY)


GREEDY = Sampling(temperature=0, ban_end_tokens=True)


def test_the_reply_depends_on_the_image(spec):
    first, again, other = (alone(spec, "See <a> now", image(x)) for x in (1, 1, 2))
    assert distance(first.logits[0], again.logits[0]) == 0
    assert distance(first.logits[0], other.logits[0]) > SAME


def test_the_logits_are_those_of_mtmds_own_way_to_read_a_prompt(spec):
    engine, shown = Engine(spec), image(1)
    ours = alone(spec, "See <a> now", shown).logits[0]
    assert distance(ours, engine.logits_by_mtmd("See <__media__> now", noise(1))) < SAME


def test_a_chat_goes_on_after_its_image_without_reading_or_encoding_it_again(spec, monkeypatch):
    engine = Engine(spec)
    first = engine.complete("See <a> now", 1, images=(image(1),), sampling=GREEDY)
    longer = "See <b> now and then <c>?"
    images = (image(1, "<b>"), image(2, "<c>"))
    encoded, encode = [], engine.sight.encode
    monkeypatch.setattr(engine.sight, "encode", lambda x, *y: encoded.append(x) or encode(x, *y))
    second = engine.complete(longer, images=images, sampling=GREEDY)
    assert second.finished.cached_tokens == first.finished.prompt_tokens
    assert encoded == [images[1]]
    assert distance(second.logits[-1], alone(spec, longer, *images).logits[-1]) < SAME


def test_another_image_in_the_same_place_is_never_taken_from_the_cache(spec):
    engine = Engine(spec)
    for seed in (1, 2, 1):
        job = engine.complete("See <a> now", images=(image(seed),), sampling=GREEDY)
        assert distance(job.logits[-1], alone(spec, "See <a> now", image(seed)).logits[-1]) < SAME


def test_an_edit_after_the_image_is_read_at_the_right_position(spec):
    engine = Engine(spec)
    engine.complete("<a> is a long question", images=(image(1),))
    job = engine.complete("<a> is a short one", images=(image(1),), sampling=GREEDY)
    assert distance(job.logits[-1], alone(spec, "<a> is a short one", image(1)).logits[-1]) < SAME


def test_requests_that_overflow_the_cache_together_each_get_their_own_reply(spec):
    spec = replace(spec, context_tokens=256)
    engine = Engine(spec)
    jobs = [engine.add(f"{x}<a>?", 120, GREEDY, images=(image(x),)) for x in range(3)]
    engine.run()
    for seed, job in enumerate(jobs):
        assert job.finished.reply_tokens == 120
        expected = alone(spec, f"{seed}<a>?", image(seed), reply_tokens=1)
        assert distance(job.logits[0], expected.logits[0]) < SAME


def test_penalties_and_a_prompt_that_ends_with_its_image_work(spec):
    sampling = Sampling(repeat_penalty=1.2, dry=Dry(1, 1.75, 2, None, ()), ban_end_tokens=True)
    job = Engine(spec).complete("<a>", 8, sampling, images=(image(1),))
    assert job.finished.reason is FinishReason.LENGTH


def test_an_image_is_never_cut_or_dropped_without_a_word(spec):
    with pytest.raises(BadRequest, match="do not fit the context"):
        Engine(spec).add("<a>" + "x" * 600, images=(image(1),))


def test_an_image_that_a_batch_cannot_hold_is_refused_where_the_engine_would_abort(
    tiny, companions
):
    projector = ProjectorSpec(companions["fixed"], 512)
    engine = Engine(small_spec(tiny["dense"], projector=projector, micro_batch_tokens=8))
    with pytest.raises(BadRequest, match="--batchsize"):
        engine.add("<a>", images=(image(1),))


def turned():
    exif = Picture.Exif()
    exif[0x112] = 6
    return file_of(noise().rotate(90, expand=True), exif=exif)


@pytest.mark.parametrize(
    "data",
    [
        turned(),
        file_of(noise(), "WEBP", lossless=True),
        file_of(noise(), "BMP"),
        file_of(noise().convert("RGBA")),
    ],
    ids=["turned", "webp", "bmp", "opaque"],
)
def test_a_picture_is_the_same_however_it_was_saved(data):
    assert pictures.decode(data, 512).tobytes() == noise().tobytes()


@pytest.mark.parametrize(
    ("picture", "form", "colour"),
    [
        (Picture.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Picture.fromarray(np.full((8, 8), 100 * 257, np.uint16)), "PNG", (100, 100, 100)),
        (Picture.new("CMYK", (8, 8), (0, 0, 0, 255)), "JPEG", (0, 0, 0)),
        (Picture.new("RGB", (8, 8), (255, 0, 0)), "GIF", (255, 0, 0)),
    ],
    ids=["transparent", "16-bit", "cmyk", "palette"],
)
def test_colours_are_those_that_a_viewer_shows(picture, form, colour):
    assert pictures.decode(file_of(picture, form), 512).getpixel((4, 4)) == colour


def test_a_large_picture_is_scaled_down_and_a_bomb_is_refused_unread():
    assert pictures.measure(MeasureImage(file_of(noise(size=(2000, 1000)), "JPEG"), 512)) == (
        512,
        256,
    )
    bomb = file_of(Picture.new("1", (9000, 9000)))
    assert "64 million" in pictures.measure(MeasureImage(bomb, 512)).problem


def test_an_image_that_nobody_waits_for_is_not_encoded_to_its_end(spec):
    (unwanted := threading.Event()).set()
    assert Engine(spec).sight.encode(image(1), b"", unwanted).result() == []
