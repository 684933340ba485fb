"""The review screen, driven in a real browser against the real server."""

import os

import pytest

import quorael_builder as qb
from tests.support.studio import project_of
from tests.support.threads import labelled, write_rows
from tests.support.wikis import NASTY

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
RECTANGLE = """(words) => {
    const text = document.querySelector('.lsf-htx-richtext');
    const walker = document.createTreeWalker(text, NodeFilter.SHOW_TEXT);
    for (let node; node = walker.nextNode();) {
        const at = node.data.indexOf(words);
        if (at < 0) continue;
        const range = new Range();
        range.setStart(node, at);
        range.setEnd(node, at + words.length);
        return range.getBoundingClientRect().toJSON();
    }
}"""


class Screen:
    def __init__(self, page, server, pushed):
        self.page = page
        page.goto(f"{server.url}/user/login/")
        page.fill("input[name=email]", server.server.email)
        page.fill("input[name=password]", server.server.password)
        page.click("button[type=submit]")
        page.goto(f"{server.url}/projects/{project_of(pushed)}/data?labeling=1")
        page.get_by_text("Link every name").wait_for(timeout=60_000)
        page.keyboard.press("Escape")
        page.get_by_text("Link every name").wait_for(state="hidden")
        page.locator(".htx-highlight").first.wait_for()

    def click(self, words):
        box = self.page.evaluate(RECTANGLE, words)
        self.page.mouse.click(box["left"] + box["width"] / 2, box["top"] + box["height"] / 2)

    def select(self, words):
        self.click(words)
        self.page.locator(".qb-slot:visible").wait_for()

    def choose(self, title):
        self.page.locator(".lsf-label:visible").filter(
            has=self.page.get_by_text(title, exact=True)
        ).click()

    def deselect(self):
        self.page.keyboard.press("Escape")
        self.page.locator(".qb-missed").wait_for()

    def drag(self, start, words):
        box = self.page.evaluate(RECTANGLE, words)
        middle = box["top"] + box["height"] / 2
        self.page.mouse.move(*(start or (box["left"] + 1, middle)))
        self.page.mouse.down()
        self.page.mouse.move(box["right"] - 1, middle, steps=10)
        self.page.mouse.up()

    def type_page(self, text):
        self.page.locator("input[name=url]:visible").fill(text)
        self.page.keyboard.press("Enter")
        self.page.locator(".qb-thread").get_by_text("Topics:").click()

    def submit(self):
        with self.page.expect_response(
            lambda reply: "/annotations" in reply.url and reply.request.method == "POST"
        ):
            self.page.keyboard.press("Control+Enter")


@pytest.fixture
def reviewing(workspace, kb_file, label_studio, page, tmp_path):
    def start(rows, entities):
        qb.crawl(workspace, write_rows(tmp_path / "forum.jsonl", rows))
        workspace.kb_path.write_bytes(kb_file.read_bytes())
        qb.import_entities(workspace, write_rows(tmp_path / "own.jsonl", entities))
        qb.prefill(workspace, detector="dictionary")
        return Screen(page, label_studio, qb.push(workspace))

    return start


def result(workspace):
    assert qb.pull(workspace).reviews == 1
    qb.export(workspace, workspace.path / "out")
    return qb.read_dataset(workspace.path / "out")


def test_every_action_reaches_the_export(reviewing, workspace, page):
    screen = reviewing(ROWS, [{"title": "Zorblat", "description": "A product."}])
    screen.select("Jordan")
    assert (
        page.locator(".qb-slot:visible .qb-links a").first.get_attribute("href")
        == "https://en.wikipedia.org/wiki/Michael_Jordan"
    )
    screen.choose("Michael I. Jordan")
    if picture := os.environ.get("SCREENSHOT"):
        page.screenshot(path=picture)
    screen.deselect()

    screen.select("café")
    screen.choose("Not a mention")
    screen.deselect()
    screen.select("bus")
    page.keyboard.press("Backspace")

    screen.select("Zorblat")
    screen.choose("NIL")
    handle = page.locator(".htx-highlight area:visible").last.bounding_box()
    screen.drag((handle["x"] + handle["width"] / 2, handle["y"] + handle["height"] / 2), "Junior")
    screen.deselect()

    screen.select("django")
    assert (
        page.locator(".htx-highlight", has_text="Django").get_attribute("data-label").endswith("✗")
    )
    screen.choose("Django (web framework)")
    screen.deselect()

    screen.select("Java")
    screen.choose("Another page…")
    screen.type_page("https://en.m.wikipedia.org/wiki/Java#Name")
    screen.deselect()

    screen.choose("Linux")
    screen.drag(None, "Penguin OS")
    screen.deselect()
    screen.choose("Another page…")
    screen.drag(None, "Flask")
    screen.click("Flask")
    screen.type_page("Flask (web framework)")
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
    screen = reviewing(rows, [{"title": NASTY, "description": NASTY, "aliases": ["Rocky"]}])
    screen.select("Rocky")
    assert page.locator(".qb-slot:visible .lsf-label").first.inner_text().count(NASTY) == 2
    assert markup in page.locator(".lsf-htx-richtext").inner_text()
    assert page.locator(".qb-thread").get_by_text("Topics:").inner_text() == "Topics: <b>bold</b>"
    for key in "123qw":
        page.keyboard.press(key)
    screen.submit()
    assert page.evaluate("window.hacked") is None
    assert labelled(result(workspace)) == [("Rocky", NASTY), ("Linux", "Linux")]
