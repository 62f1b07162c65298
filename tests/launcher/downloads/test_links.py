"""Any link, in the test's own process."""

import collections
import ssl
from pathlib import Path

import pytest
import trustme

from tests.support import tiny_models
from tests.support.commands import refusal, work
from tests.support.hub import Habits, Hub
from tests.support.pannier import assert_explained, free_port, run


@pytest.fixture
def link(hub, model, monkeypatch):
    monkeypatch.setattr("launcher.downloads.transfer._PAUSES_S", (0, 0, 0))
    hub.files["m.gguf"] = model.read_bytes()
    return f"{hub.elsewhere}/m.gguf"


def pulled(*arguments):
    return Path(work("pull", *arguments)["path"])


@pytest.mark.parametrize(
    "habits",
    [{}, {"breaks_after": 300_000}, {"ranges": False}, {"ranges": False, "tells_size": False}],
)
def test_it_arrives_whole_and_once(hub, link, model, habits):
    hub.habits = Habits(**habits)
    path = pulled(f"{link}?signature=1")
    assert (path.read_bytes(), [*path.parent.iterdir()]) == (model.read_bytes(), [path])
    sent = hub.sent_bytes
    assert (pulled(f"{link}?signature=2"), hub.sent_bytes) == (path, sent)
    assert not hub.habits.ranges or sent == model.stat().st_size + 512


def test_a_very_large_file_comes_in_pieces(hub, link, model, monkeypatch):
    monkeypatch.setattr("launcher.downloads.transfer._PIECE_BYTES", 1_000_000)
    assert pulled(link).read_bytes() == model.read_bytes()


@pytest.mark.parametrize("tells_size", [True, False])
def test_a_partial_file_never_looks_whole(hub, link, stores, tells_size):
    hub.habits = Habits(ranges=False, tells_size=tells_size, breaks_after=300_000)
    refusal("pull", link)
    assert not [*stores.rglob("*.gguf")]


def test_pieces_of_two_versions_are_not_joined(hub, link, stores):
    hub.habits = Habits(ranges=False, breaks_after=300_000)
    refusal("pull", link)
    hub.habits, hub.files["m.gguf"] = Habits(), b"GGUF" + hub.files["m.gguf"][4:][::-1]
    path = pulled(link)
    assert (path.read_bytes(), [*path.parent.iterdir()]) == (hub.files["m.gguf"], [path])


def test_any_part_brings_all_and_a_lost_one_comes_again(hub, stores):
    tiny_models.write_model(stores / "m.gguf", split_max_tensors=15)
    hub.files = {path.name: path.read_bytes() for path in stores.glob("m-*")}
    arguments = (f"{hub.elsewhere}/m-00002-of-00003.gguf", "--downloaddir", stores / "new")
    for _ in range(2):
        folder = pulled(*arguments).parent
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == hub.files
        (folder / "m-00003-of-00003.gguf").unlink()


def test_two_links_with_one_name_stay_apart(hub, link):
    hub.files["other/m.gguf"] = hub.files["m.gguf"]
    assert pulled(link) != pulled(f"{hub.elsewhere}/other/m.gguf")


def test_another_links_file_in_a_chosen_folder_is_not_passed_off(hub, link, stores):
    hub.files["other/m.gguf"] = hub.files["m.gguf"] + bytes(9)
    assert pulled(link, "--downloaddir", stores) == pulled(link, "--downloaddir", stores)
    assert "differs" in refusal("pull", f"{hub.elsewhere}/other/m.gguf", "--downloaddir", stores)


def test_a_namesake_is_compared_once_and_taken_only_if_it_is_the_file(hub, link, stores, tiny):
    (stores / "m.gguf").write_bytes(hub.files["m.gguf"])
    assert run(link, "-p", "Hi", cwd=stores).returncode == 0
    assert 0 < hub.sent_bytes < 200_000
    hub.sent_bytes = 0
    assert run(link, "-p", "Hi", cwd=stores).returncode == 0 and hub.sent_bytes == 0
    # As a fine-tune would be: of the same size, with other weights.
    (stores / "m.gguf").write_bytes(hub.files["m.gguf"][:-8] + bytes(8))
    assert_explained(run(link, "-p", "Hi", cwd=stores), 0, "is another file")
    assert hub.sent_bytes > len(hub.files["m.gguf"])


def test_a_namesake_stands_in_only_while_the_server_is_away(hub, link, stores, tiny):
    (stores / "m.gguf").write_bytes(tiny["hybrid"].read_bytes())
    hub.habits.status = 503
    assert_explained(run("inspect", link, cwd=stores), 0, "because it has the same name")
    hub.habits.status = 0
    assert "llama" in run("inspect", link, cwd=stores).stdout


def test_a_namesake_of_the_same_size_in_a_chosen_folder_is_refused(hub, link, stores):
    (stores / "m.gguf").write_bytes(hub.files["m.gguf"][:-8] + bytes(8))
    assert_explained(run(link, "--downloaddir", stores, "-p", "Hi"), 2, "differs")


def test_a_configs_namesake_is_not_taken_for_it(hub, stores):
    hub.files["a.kcpps"] = b'{"port": 1111}'
    (stores / "a.kcpps").write_text('{"port": 2222}')
    assert "1111" in run("config", f"{hub.elsewhere}/a.kcpps", cwd=stores).stdout
    hub.habits.status = 503
    result = run("config", f"{hub.elsewhere}/a.kcpps", cwd=stores)
    assert "2222" in result.stdout and "because it has the same name" in result.stderr


def test_a_servers_file_name_stays_in_the_folder(hub, link, stores):
    hub.files["get"] = hub.files["m.gguf"]
    hub.habits.headers = {"Content-Disposition": 'attachment; filename="../../../run.sh"'}
    path = pulled(f"{hub.elsewhere}/get?id=1", "--downloaddir", stores / "new")
    assert (path.name, path.parents[1]) == ("run.sh.gguf", stores / "new")


@pytest.mark.parametrize(
    ("status", "words"),
    [(403, "expired"), (404, "no such file"), (429, "rate limit"), (503, "later")],
)
def test_a_refusal_has_its_remedy_and_shows_no_secret(hub, link, status, words):
    hub.habits.status = status
    told = refusal("pull", link.replace("//", "//me:secret@") + "?token=secret")
    assert words in told and "secret" not in told


def test_a_web_page_or_a_dead_server_is_named(hub, link):
    hub.files["m.gguf"] = b"<!DOCTYPE html>"
    assert "a web page" in refusal("pull", link)
    assert "cannot be reached" in refusal("pull", f"http://127.0.0.1:{free_port()}/m.gguf")


def test_disk_space_is_checked_first(hub, link, monkeypatch):
    usage = collections.namedtuple("usage", "free")
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage(1 << 20))
    assert "its drive has 1 MiB free" in refusal("pull", link)
    assert hub.sent_bytes == 512


def test_https_needs_a_trusted_certificate(stores, model):
    authority, context, server = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Hub()
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(stores / "ca.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.files["m.gguf"] = model.read_bytes()
    with server:
        link = server.elsewhere.replace("http", "https") + "/m.gguf"
        assert_explained(run("pull", link), 2, "certificate is not trusted")
        result = run("pull", link, env={"SSL_CERT_FILE": str(stores / "ca.pem")})
    assert Path(result.stdout.strip()).read_bytes() == model.read_bytes()
