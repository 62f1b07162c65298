import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.engine.prompt import fit_prompt
from runtime.protocol import GenerationRequest


class Letters:
    """One token for each character; "^" is BOS."""

    bos, eos = ord("^"), ord("$")

    def __init__(self, adds_bos=True):
        self.adds_bos = adds_bos
        self.characters_read = 0

    def tokenize(self, text):
        self.characters_read += len(text)
        return [*map(ord, text)]


def fit(prompt, context=100, adds_bos=True, **fields):
    fitted = fit_prompt(GenerationRequest(prompt, **fields), Letters(adds_bos), context)
    return "".join(map(chr, fitted.tokens)), fitted.reply_tokens


@pytest.mark.parametrize(
    ("prompt", "adds_bos", "expected"),
    [
        ("a", True, "^a"),
        ("^a", True, "^a"),
        ("^a", False, "^a"),
        ("a", False, "a"),
        ("", False, "^"),
    ],
)
def test_there_is_one_bos_at_most(prompt, adds_bos, expected):
    assert fit(prompt, adds_bos=adds_bos, reply_tokens=1)[0] == expected


def test_memory_survives_and_the_prompt_loses_its_start():
    assert fit("x" * 200 + "end", memory="MEM", reply_tokens=80) == ("^MEM" + "x" * 13 + "end", 80)


def test_overlong_memory_loses_its_start():
    assert fit("prompt", memory="m" * 99 + "M", reply_tokens=80)[0] == "^" + "m" * 15 + "Mmpt"


def test_a_reply_leaves_a_fifth_of_the_context_to_the_prompt():
    assert fit("x" * 500, reply_tokens=10**6) == ("^" + "x" * 19, 80)


def test_a_chat_keeps_its_prompt_and_shortens_the_reply():
    assert fit("x" * 79, reply_tokens=50, prompt_first=True) == ("^" + "x" * 79, 20)


def test_a_huge_prompt_is_not_tokenised_whole():
    tokenizer = Letters()
    fit_prompt(GenerationRequest("x" * 10**7, reply_tokens=1), tokenizer, 100)
    assert tokenizer.characters_read < 10**4


@given(
    st.builds(
        GenerationRequest,
        prompt=st.integers(0, 300).map("p".__mul__),
        memory=st.integers(0, 300).map("m".__mul__),
        reply_tokens=st.none() | st.integers(1, 400),
        context_tokens=st.none() | st.integers(8, 400),
        prompt_first=st.booleans(),
    ),
    st.booleans(),
)
def test_prompt_and_reply_always_fit(request, adds_bos):
    fitted = fit_prompt(request, Letters(adds_bos), 256)
    assert fitted.tokens
    assert 1 <= fitted.reply_tokens <= (request.reply_tokens or 256)
    assert len(fitted.tokens) + fitted.reply_tokens <= min(request.context_tokens or 256, 256)
