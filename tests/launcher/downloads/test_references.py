import pytest

from launcher.downloads.links import safe_name
from launcher.downloads.references import Link, Repository, is_inside, parse_reference
from launcher.models.names import by_label, labels_meant, projector_for
from runtime.errors import UsageError

HUB = "https://huggingface.co/a/b"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a/b-1.5", Repository("a/b-1.5")),
        (' "a/b:q4_k_m" ', Repository("a/b", label="q4_k_m")),
        ("hf://a/b", Repository("a/b")),
        ("hf.co/a/b/blob/main/m.gguf", Repository("a/b", file="m.gguf")),
        ("hf.co/a/b:Q8_0", Repository("a/b", label="Q8_0")),
        (f"{HUB}/?library=x#top", Repository("a/b")),
        (f"{HUB}/tree/main/Q8_0", Repository("a/b", folder="Q8_0")),
        (f"{HUB}/blob/main/c/my%20m.gguf", Repository("a/b", file="c/my m.gguf")),
        (
            f"{HUB}/resolve/refs%2Fpr%2F1/m.gguf?download=true",
            Repository("a/b", "refs/pr/1", file="m.gguf"),
        ),
        (
            "https://hf.co/datasets/a/b/blob/main/m",
            Link("https://hf.co/datasets/a/b/resolve/main/m"),
        ),
        ("https://huggingface.co.example.com/a/b", Link("https://huggingface.co.example.com/a/b")),
        *(
            (path, None)
            for path in ("a/m.gguf", "m", "/a/b", "./a", "a/b/c", "C:/a", "tests/b", "")
        ),
    ],
)
def test_what_a_reference_means(typed, meant):
    assert parse_reference(typed) == meant


@pytest.mark.parametrize(
    "typed", ["https://", "https://[", "https://hf.co/a", f"{HUB}/blob/../m.gguf"]
)
def test_a_bad_link_is_explained(typed):
    with pytest.raises(UsageError):
        parse_reference(typed)


@pytest.mark.parametrize(
    "name", ["../m.gguf", "/m.gguf", "a/../../m", "..\\m.gguf", "C:m", "a/ ./m"]
)
def test_a_servers_name_cannot_leave_the_folder(name):
    assert not is_inside(name)
    assert safe_name(name, ".gguf") == "m.gguf"


def test_a_servers_name_is_no_program_or_device():
    names = [safe_name(x, ".gguf") for x in (".bashrc", "CON.gguf", "..", "a\nb.GGUF")]
    assert names == ["bashrc.gguf", "_CON.gguf", "model.gguf", "a_b.gguf"]


def test_labels_of_a_real_kind_of_repository():
    parts = [f"Q8_0/M-Q8_0-0000{n}-of-00002.gguf" for n in (1, 2)]
    others = ["mmproj-F16.gguf", "imatrix_unsloth.gguf", "README.md"]
    names = [
        "M-UD-Q4_K_XL.gguf",
        "m.i1-iq4_xs.gguf",
        "M-BF16.gguf",
        "M-f16.gguf",
        "M-Q4_0_4_8.gguf",
    ]
    labels = by_label([*names, "a-Q2_K.gguf", "b-Q2_K.gguf", *parts, *others])
    assert labels.pop("Q8_0") == parts
    assert {*labels} == {"UD-Q4_K_XL", "IQ4_XS", "BF16", "F16", "Q4_0_4_8", "a-Q2_K", "b-Q2_K"}
    meant = [labels_meant(x, labels) for x in ("f16", "q4_k_xl", "Q2_K", "Q4_0")]
    assert meant == [["F16"], ["UD-Q4_K_XL"], ["a-Q2_K", "b-Q2_K"], []]


def test_pull_reads_as_references_what_could_be_paths():
    meant = [parse_reference(x, may_be_path=False) for x in ("tests/b/", "a/b/c/m.gguf")]
    assert meant == [Repository("tests/b"), Repository("a/b", file="c/m.gguf")]


@pytest.mark.parametrize(
    ("model", "names", "meant"),
    [
        ("Q8/M-Q8_0.gguf", "mmproj-BF16 mmproj-F16 mmproj-F32", "mmproj-F16"),
        ("big/B-Q8_0.gguf", "small/mmproj-f16 big/mmproj-f16", "big/mmproj-f16"),
        ("B-Q8_0.gguf", "mmproj-A-f16 mmproj-B-Q8_0", "mmproj-B-Q8_0"),
        ("C-Q8_0.gguf", "mmproj-A-f16 mmproj-B-f16", None),
    ],
)
def test_a_model_gets_its_own_projector(model, names, meant):
    found = projector_for(model, [f"{name}.gguf" for name in names.split()])
    assert found == (meant and f"{meant}.gguf")
