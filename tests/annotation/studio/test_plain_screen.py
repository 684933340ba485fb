"""The plain screen, for a server that qbuild does not run, driven in a real browser."""

import pytest

import quorael_builder as qb
from tests.support.screens import PlainScreen, log_in
from tests.support.studio import plain
from tests.support.threads import labelled, write_rows
from tests.support.wikis import NASTY, NASTY_ENTRY

ROWS = [
    {
        "thread": 1,
        "title": "Is Python a good first language?",
        "text": "I want to work on Linux.",
        "topics": ["careers", "programming"],
    },
    {
        "thread": 1,
        "text": (
            "Yes 😀😀 I tried Java on a café laptop, then django.\r\nMy friend Zorblat Junior "
            "swears by the bus."
        ),
    },
    {
        "thread": 1,
        "text": (
            "שלום 👩🏽‍💻 Jordan teaches gradient descent today. Even Albert Einstein would like "
            "Flask, and Penguin OS too."
        ),
    },
]


@pytest.fixture
def reviewing(workspace, kb_file, label_studio, page, tmp_path):
    def start(rows, entities):
        qb.crawl(workspace, write_rows(tmp_path / "forum.jsonl", rows))
        workspace.kb_path.write_bytes(kb_file.read_bytes())
        qb.import_entities(workspace, write_rows(tmp_path / "own.jsonl", entities))
        qb.prefill(workspace, detector="dictionary")
        log_in(page, label_studio)
        screen = PlainScreen(page, label_studio, qb.push(plain(workspace)))
        screen.start()
        return screen

    return start


def result(workspace):
    assert qb.pull(workspace).reviews == 1
    qb.export(workspace, workspace.path / "out")
    return qb.read_dataset(workspace.path / "out")


def test_every_action_reaches_the_export(reviewing, workspace, page):
    screen = reviewing(ROWS, [{"title": "Zorblat", "description": "A product."}])
    screen.select("Jordan")
    assert (
        page.locator(".qb-slot:visible .qb-links a[href]").first.get_attribute("href")
        == "https://en.wikipedia.org/wiki/Michael_Jordan"
    )
    screen.choose("Michael I. Jordan")
    screen.deselect()

    screen.select("café")
    screen.choose("Not a mention")
    screen.deselect()
    screen.select("bus")
    page.keyboard.press("Backspace")

    screen.select("Zorblat")
    screen.choose("NIL")
    screen.move_boundary("Junior")
    screen.deselect()

    screen.select("django")
    assert (
        page.locator(".htx-highlight", has_text="Django").get_attribute("data-label").endswith("✗")
    )
    screen.choose("Django (web framework)")
    screen.deselect()

    screen.select("Java")
    screen.choose("Another page…")
    screen.paste_page("https://en.m.wikipedia.org/wiki/Java#Name")
    screen.deselect()

    screen.choose("Linux")
    screen.drag("Penguin OS")
    screen.deselect()
    screen.choose("Another page…")
    screen.drag("Flask")
    screen.click("Flask")
    screen.paste_page("https://en.wikipedia.org/wiki/Flask_(web_framework)")
    screen.submit()

    dataset = result(workspace)
    assert labelled(dataset) == [
        ("Python", "Python (programming language)"),
        ("Linux", "Linux"),
        ("Java", "Java"),
        ("django", "Django (web framework)"),
        ("Zorblat Junior", None),
        ("Jordan", "Michael I. Jordan"),
        ("gradient descent", "Gradient descent"),
        ("Albert Einstein", "Albert Einstein"),
        ("Flask", "Flask (web framework)"),
        ("Penguin OS", "Linux"),
    ]
    assert [
        post.text[r.start : r.end] for post in dataset.threads[0].posts for r in post.rejected
    ] == ["café", "bus"]


def test_markup_stays_text_and_one_key_accepts_the_thread(reviewing, workspace, page):
    markup = "<script>window.hacked=1</script> &amp; $text {{idx}}"
    rows = [
        {
            "thread": 1,
            "title": "Who is Rocky?",
            "text": f"{markup} and Linux",
            "topics": ["<b>bold</b>"],
        }
    ]
    screen = reviewing(rows, [{**NASTY_ENTRY, "aliases": ["Rocky"]}])
    screen.select("Rocky")
    assert page.locator(".qb-slot:visible .lsf-label").last.inner_text().count(NASTY) == 2
    assert markup in page.locator(".lsf-htx-richtext").inner_text()
    assert page.locator(".qb-thread").get_by_text("bold").inner_text() == "<b>bold</b>"
    for key in "123qw":
        page.keyboard.press(key)
    screen.submit()
    assert page.evaluate("window.hacked") is None
    assert labelled(result(workspace)) == [("Rocky", NASTY), ("Linux", "Linux")]


def test_natural_slips_store_no_wrong_label(reviewing, workspace, page, label_studio):
    text = "Java and Linux suit Zorblat and Quuxwork.\n    𝐁𝐨𝐥𝐝 code\nשלום עולם!"
    screen = reviewing([{"thread": 1, "title": "Which?", "text": text}], [{"title": "Other"}])
    assert "\n    Bold code" in page.locator(screen.TEXT).inner_text()
    assert screen.boxes("!")[0]["left"] < screen.boxes("שלום")[0]["left"]

    screen.select("Java")
    page.keyboard.down("Control")
    screen.click("Linux")
    page.keyboard.up("Control")
    page.locator(".lsf-label:visible").first.wait_for(state="detached")
    screen.deselect()
    screen.choose("NIL")
    screen.drag("uxwo")
    screen.deselect()
    screen.select("Java")
    screen.drag("Zorblat")
    screen.submit()
    assert labelled(result(workspace)) == [
        ("Java", "Java (programming language)"),
        ("Linux", "Linux"),
        ("Quuxwork", None),
    ]
    question = label_studio.lead.tasks(qb.push(plain(workspace)))[-1]
    assert question["predictions"][0]["result"][0]["value"]["text"] == "Zorblat"
