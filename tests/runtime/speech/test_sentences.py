import random

import pytest

from runtime.speech.sentences import FIRST_PIECE_CHARACTERS, PIECE_CHARACTERS, spoken_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["It rained.", "Did it?", "Yes!"],
        ["Dr. Smith met Mrs. Jones.", "Pi is 3.14 or so."],
        ["J. R. R. Tolkien wrote it.", "So did I.", "Nobody else did."],
        ["She left the U.S. Army at 5 p.m. on Monday."],
        ["He lives in the U.S.", "The rest do not."],
        ["Go to St. Louis, e.g. by train."],
        ["It is on Elm St.", "We went there."],
        ["See No. 5 and Fig. 2.", "I said no.", "Then I left."],
        ['"Stop!" she said.', '"Why?"', "He ran."],
        ["Well... maybe not.", "Fine."],
        ["this has no capitals.", "nor has this."],
    ],
)
def test_text_is_cut_where_sentences_end(sentences):
    assert list(spoken_sentences(" ".join(sentences))) == sentences


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        (
            "# A title ##\nSome **bold**, _slanted_ and `typed` words.",
            ["A title.", "Some bold, slanted and typed words."],
        ),
        ("- one\n- [x] two\n\n> three", ["one.", "two.", "three."]),
        ("1. Mix it\n2) Bake it", ["1: Mix it.", "2: Bake it."]),
        ("See [the page](https://example.com/a_(b)) ![cat](c.png)[^1].", ["See the page."]),
        ("[page]: https://example.com", []),
        ("| Name | Age |\n|:--|--:|\n| Ann | 30 |", ["Name, Age.", "Ann, 30."]),
        ("Run:\n```py\nprint(1)\n\n~~~\n```\nDone.", ["Run:", "Done."]),
        ("Run:\n```\nnever closed", ["Run:"]),
        ('<p class="x">Tom &amp; Ann</p><!-- a\nnote -->', ["Tom & Ann."]),
        ("<style>b {}</style>If 1 < 2 and 3 > 2.", ["If 1 < 2 and 3 > 2."]),
        ("<think>\nA plan.\n</think>\nYes.", ["Yes."]),
        ("It \x1b[1;32mpassed\x1b[0m.", ["It passed."]),
        ("Nice 👍🏽 work 👨‍👩‍👧 :)", ["Nice work."]),
        ("*waves* 2 * 3 is ~6, ~~not~~ snake_case", ["waves 2 × 3 is ~6, not snake case."]),
        ("A line that is\nwrapped.\n\n---\n\n...", ["A line that is wrapped."]),
        ("你好。再见！", ["你好。", "再见！"]),
        ("", []),
    ],
)
def test_marks_for_the_eye_are_skipped(text, spoken):
    assert list(spoken_sentences(text)) == spoken


def test_a_long_sentence_is_cut_at_its_commas_and_loses_nothing():
    text = "the road went on and on, " * 40 + "and ended."
    first, *rest = spoken_sentences(text)
    assert len(first) <= FIRST_PIECE_CHARACTERS < max(map(len, rest)) <= PIECE_CHARACTERS
    assert all(piece.endswith(",") for piece in (first, *rest[:-1]))
    assert " ".join([first, *rest]) == text


def test_any_text_gives_pieces_of_bounded_length():
    chance = random.Random(1)
    parts = [*'*_`[]()<>|#!.\n \\&;"a1', "```", "<!--", "-->", "Dr. ", "x" * 400, "\ud800", "。"]
    for _ in range(300):
        text = "".join(chance.choices(parts, k=40)) + chr(chance.randrange(0x110000))
        assert all(0 < len(piece) <= PIECE_CHARACTERS for piece in spoken_sentences(text))
