import pytest

from tests.support.engine import Engine, letters, small_spec

HEAD, TEXT, OTHER = "memory:" * 4, letters(200, 0), letters(200, 1)
CUT = (HEAD + "z" * 40 + TEXT, HEAD + TEXT + "more")


@pytest.mark.parametrize(
    ("kind", "changes", "prompts", "note"),
    [
        ("dense", {}, [TEXT], "first request from this caller"),
        ("dense", {}, [TEXT, TEXT + "more"], ""),
        ("dense", {}, ["Hi"], ""),
        ("dense", {}, CUT, ""),
        ("dense", {}, [HEAD, HEAD + TEXT], "most of the prompt is new"),
        ("dense", {}, [HEAD + "y" + TEXT, HEAD + "z" + OTHER], "closest one at token 29"),
        ("dense", {"sequences": 1}, [TEXT, OTHER, TEXT], "evicted from the cache"),
        ("dense", {"reuse_prefix": False}, [TEXT, TEXT], "(--nofastforward)"),
        ("dense", {"shift_context": False}, CUT, "(--noshift)"),
        (
            "dense",
            {"shift_context": False, "least_moved_tokens": 64},
            [HEAD + TEXT, HEAD + "z" * 40 + TEXT],
            "(--noshift)",
        ),
        ("hybrid", {}, CUT, "this model cannot shift its context"),
        ("hybrid", {}, [TEXT, TEXT[:150]], "recurrent state cannot be wound back that far"),
    ],
)
def test_it_says_why_little_was_reused(tiny, kind, changes, prompts, note):
    engine = Engine(small_spec(tiny[kind], **changes))
    said = [engine.complete(prompt).finished.reuse_note for prompt in prompts][-1]
    assert said.endswith(note) and bool(said) == bool(note)


@pytest.mark.parametrize("fields", [{"caller": "boris"}, {"cache_salt": "pepper"}])
def test_it_does_not_tell_whether_a_guess_at_anothers_text_was_right(model, fields):
    def note_after(text):
        engine = Engine(small_spec(model))
        engine.complete(HEAD + "z" * 40 + text)
        return engine.complete(HEAD + TEXT, **fields).finished.reuse_note

    assert note_after(TEXT) == note_after(OTHER) != ""
