from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from runtime.engine.sampling.stops import ReplyText

TEXT = st.text("abé😀", max_size=20)


def cut_at_first_stop(text, stops):
    for end in range(len(text) + 1):
        if lengths := [len(stop) for stop in stops if stop and text[:end].endswith(stop)]:
            return text[: end - max(lengths)]
    return text


@given(TEXT, st.lists(st.text("abé😀", max_size=4), max_size=4), st.sets(st.integers(0, 80)))
def test_any_split_into_tokens_gives_the_same_reply(text, stops, cuts):
    data = text.encode()
    reply, sent = ReplyText(stops, trim_stop=True), ""
    for start, end in pairwise(sorted({0, 80, *cuts})):
        if not reply.stopped:
            sent += reply.add(data[start:end])
    assert sent + reply.finish() == cut_at_first_stop(text, stops)


def test_text_is_held_only_while_it_could_become_a_stop():
    reply = ReplyText(["STOP"], trim_stop=True)
    assert [reply.add(piece) for piece in (b"a ST", b"O", b"N", b"E")] == ["a ", "", "STON", "E"]


def test_untrimmed_reply_ends_with_the_stop():
    assert ReplyText(["b"], trim_stop=False).add(b"abc") == "ab"


def test_half_a_character_at_the_end_is_dropped():
    reply = ReplyText([], trim_stop=True)
    assert reply.add("a😀".encode()[:-1]) + reply.finish() == "a"
