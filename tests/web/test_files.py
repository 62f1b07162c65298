import json
import re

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
    user.press("Notes")
    user.page.get_by_label("System prompt").fill("Ahem")
    user.press("Close")
    exported = user.export("KoboldAI Lite")
    assert (b"Ahem" in exported, b"Arr" in exported) == (True, False)


def lines(*records):
    return "".join(f"{json.dumps(record)}\r\n" for record in records).encode("utf-8-sig")


SHARED = [
    {"from": "system", "value": "Arr"},
    {"from": "human", "value": "Hi"},
    {"from": "gpt", "value": "<think>Hm</think>\nHo"},
]
MESSAGES = [
    {"role": "system", "content": "Arr"},
    {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
    {"role": "tool", "content": "42"},
    {"role": "assistant", "content": "Ho"},
]


def test_sharegpt_and_openai_chats_are_read_in_each_of_their_shapes(user):
    shapes = [
        ({"conversations": SHARED}, 1),
        ([{"id": "a", "conversations": SHARED}] * 2, 2),
        (lines({"conversations": SHARED}, {"messages": MESSAGES}), 2),
        ({"model": "x", "messages": MESSAGES}, 1),
        (MESSAGES, 1),
    ]
    for number, (content, count) in enumerate(shapes):
        user.import_file(f"chat{number}.json", content)
        user.sees(f"Imported {count} conversation{'s' * (count > 1)} from chat{number}.json")
        expect(user.messages).to_have_text(["Hi", "Ho"])
    user.sees("Left out: tool calls")
    assert [each["memory"] for each in user.stored()] == ["Arr"] * 7


def test_a_sillytavern_chat_keeps_its_swipes_its_character_and_its_note(user):
    header = {
        "user_name": "unused",
        "character_name": "unused",
        "chat_metadata": {"note_prompt": "N"},
    }
    swiped = {
        "name": "Zoë",
        "is_user": False,
        "mes": "Two!",
        "swipes": ["One", "Two"],
        "swipe_id": 1,
    }
    hidden = {"name": "Ann", "is_user": True, "is_system": True, "mes": "Hidden"}
    user.import_file(
        "z.jsonl", lines(header, {"name": "Ann", "is_user": True, "mes": "Hi"}, hidden, swiped)
    )
    user.sees("Left out: hidden and system messages")
    expect(user.messages).to_have_text(["Hi", "Two!"])
    user.press("Earlier version")
    expect(user.messages).to_have_text(["Hi", "One"])
    assert (user.current()["characterName"], user.current()["note"]) == ("Zoë", "N")


def test_a_card_is_a_character_to_edit_and_to_begin_chats_with(user):
    for name in ("one.png", "again.png"):
        user.import_file(name, card_image(chara=V2), "image/png")
    expect(user.page.locator(".face img")).to_have_attribute("src", re.compile("^data:image/"))
    user.press("Settings")
    user.page.get_by_label("Your name").fill("Ann")
    user.page.get_by_label("Your persona").fill("A sailor.")
    user.press("Close")
    user.page.locator(".face bdi").click()
    user.page.get_by_label("Description").fill("{{char}} is tall.")
    user.page.get_by_label("Greeting", exact=True).fill("Oh, {{user}}.")
    user.page.reload()
    user.press("New chat with Zoë")
    expect(user.messages).to_have_text(["Oh, Ann."])
    expect(user.page.locator(".message .picture")).to_be_visible()
    user.say("A boat", "Hm")
    system = "Zoë is tall.\n\nAbout Ann: A sailor.\n\nThe boat is red."
    assert user.sent["messages"][0]["content"] == system
    expect(user.listed).to_have_count(3)


def test_a_new_character_needs_no_card(user):
    user.page.get_by_text("Characters").click()
    user.press("New character")
    user.page.keyboard.type("Bo")
    user.press("Add a greeting")
    user.page.keyboard.type("Yo")
    user.press("New chat with this character")
    expect(user.messages).to_have_text(["Yo"])
    expect(user.page.locator(".face bdi")).to_have_text(["Bo"])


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
            (b"[]", "not a character card"),
            (b"a,b\n1,2", "not a character card"),
            ("{}".encode("utf-16"), "Save it as UTF-8"),
            ({"a": 1}, "not a character card"),
            (card_image(), "holds no card"),
            (card_image(chara=V2)[:200], "cut off"),
            ({"first_mes": "Hi"}, "has no name"),
            ({"pannier": {"format": 3}, "conversations": good}, "later format 3"),
            ({"conversations": [*good, {"title": 5}]}, "conversations[1].title must be a string"),
            ({"conversations": [{"messages": [remote]}]}, "data URIs"),
            ({"gamestarted": True, "actions": {"0": "a"}}, "not a list of texts"),
            ({"actions": ["build", "test"]}, "not a character card"),
            ({"conversations": [{"title": "A", "mapping": {}}]}, "not a character card"),
            ({"messages": [{"role": "narrator", "content": "a"}]}, 'from "narrator"'),
            ({"messages": [{"role": "system", "content": "a"}]}, "holds no messages"),
            (b'{"mes": "a", "is_user": true}\n{"mes', "line 2 is not valid JSON"),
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
    other.sees("4 were here already")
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
