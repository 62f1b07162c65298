import json

import pytest
from playwright.sync_api import expect

from tests.support import pannier
from tests.support.page import card_image, chat_file

FIELDS = {
    "name": "Zoë",
    "description": "{{char}} keeps a lighthouse.\r\nShe likes {{User}}.",
    "first_mes": "Ahoy, {{user}}!",
}
BOOK = {
    "entries": [
        {"keys": ["boat"], "content": "@@depth 4\nThe boat is red.", "position": "after_char"}
    ]
}
V2 = {
    "spec": "chara_card_v2",
    "data": FIELDS | {"alternate_greetings": ["Hm."], "character_book": BOOK, "creator_notes": "x"},
}
V3 = V2 | {"spec": "chara_card_v3"}
LITE = {
    "gamestarted": True,
    "prompt": "Once",
    "actions": [" upon[<|p|data:image/png;base64,AAAA|p|>]"],
    "memory": "Old times",
    "worldinfo": [{"key": "once, twice", "content": "Lore", "probability": 50}],
    "savedsettings": {"opmode": "1"},
}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("card.json", json.dumps(V2).encode()),
        ("windows.JSON", json.dumps(V3, indent=1).replace("\n", "\r\n").encode("utf-8-sig")),
        ("v2.png", card_image(chara=V2)),
        ("v3.png", card_image(chara=FIELDS | {"name": "Old"}, ccv3=V3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_card_becomes_a_chat_and_leaves_as_it_came(user, name, content):
    user.import_file(name, content)
    user.sees("kept for export: creator_notes, lorebook position, lorebook decorators")
    expect(user.messages).to_have_text(["Ahoy, User!"])
    user.sees("1 / 2")
    user.say("A boat!", "Oh")
    system = user.sent["messages"][0]["content"]
    assert system.endswith("Zoë keeps a lighthouse.\nShe likes User.\n\nThe boat is red.")
    assert user.export("Character card") == content


def test_a_lite_story_goes_back_with_its_changes_and_all_that_we_do_not_use(user):
    user.import_file("tale.json", LITE)
    user.sees("images, savedsettings, world info probability")
    user.write_on(" a time")
    assert user.sent["prompt"] == "Old times\n\nLore\n\nOnce upon"
    grown = LITE | {"actions": [*LITE["actions"], " a time"], "authorsnote": ""}
    assert json.loads(user.export("KoboldAI Lite")) == grown
    user.story.press("Control+Home")
    user.story.press("X")
    assert json.loads(user.export("KoboldAI Lite"))["prompt"] == f"XOnce{LITE['actions'][0]} a time"


def test_lites_instruct_turns_become_a_chat(user):
    user.import_file(
        "talk.json", {"actions": ["{{[SYSTEM]}}Arr\n{{[INPUT]}}\nHi\n{{[OUTPUT]}}\n", "Hello"]}
    )
    expect(user.messages).to_have_text(["Hi", "Hello"])
    assert user.stored()[0]["memory"] == "Arr"


def test_the_stories_in_real_configs_open(user, shared):
    paths = (shared / "kcpps").glob("*template*.kcppt")
    stories = [json.loads(path.read_bytes()).get("preloadstory") for path in paths]
    stories = [story for story in stories if isinstance(story, dict)]
    for number, story in enumerate(stories):
        user.import_file(f"{number}.json", story)
        assert json.loads(user.export("KoboldAI Lite")) == story
    assert len(user.stored()) == len(stories) > 0


def test_a_bad_file_is_explained_and_changes_nothing(user):
    good = chat_file("Hi")["conversations"]
    remote = {"versions": [{"images": ["http://127.0.0.1:9/a.png"]}]}
    for number, (content, words) in enumerate(
        [
            (b"{", "not valid JSON"),
            (b"[]", "one JSON object"),
            ("{}".encode("utf-16"), "Save it as UTF-8"),
            ({"a": 1}, "no character card"),
            (card_image(), "holds no card"),
            (card_image(chara=V2)[:200], "cut off"),
            ({"first_mes": "Hi"}, "has no name"),
            ({"pannier": {"format": 2}, "conversations": good}, "later format 2"),
            ({"conversations": [*good, {"title": 5}]}, "conversations[1].title must be a string"),
            ({"conversations": [{"messages": [remote]}]}, "data URIs"),
            ({"actions": {"0": "a"}}, "not a list of texts"),
        ]
    ):
        user.import_file(f"bad{number}.json", content)
        expect(user.page.locator(".problem").last).to_contain_text(words)
    assert user.stored() == []


def test_everything_moves_to_another_browser_whole_and_only_once(user, visit, starter_server):
    user.import_file("card.png", card_image(chara=V2))
    user.import_file("tale.json", LITE)
    user.import_file("later.json", chat_file("Hi", "**Yes**", title="T", unknown=[1]))
    assert user.export("Markdown") == b"# T\n\n## You\n\nHi\n\n## Assistant\n\n**Yes**\n"
    assert b"Zo\xc3\xab:\nAhoy" in user.export("Text", everything=True)
    exported, other = user.export(everything=True), visit(starter_server)
    other.import_file("all.json", exported)
    other.import_file("again.json", exported)
    other.sees("3 were here already")
    assert other.stored() == user.stored()
    assert other.stored()[0]["unknown"] == [1]


def test_the_preloaded_story_opens_at_the_first_visit(visit, model, tmp_path):
    (path := tmp_path / "story.json").write_text(json.dumps(LITE))
    with pannier.Server(model, "--preloadstory", path) as running:
        user = visit(running)
        expect(user.story).to_have_text("Once upon")
        user.write_on(" a time")
        user.page.reload()
        expect(user.story).to_have_text("Once upon a time")
        assert len(user.stored()) == 1
