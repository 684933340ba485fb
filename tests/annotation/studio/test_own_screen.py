"""qbuild's own screen, driven in a real browser against the real server."""

import os

import httpx

import quorael_builder as qb
from tests.support.screens import OwnScreen, exported, log_in
from tests.support.studio import added, corrected
from tests.support.studio import page as link_to
from tests.support.wikis import NASTY, NASTY_ENTRY

LANGUAGE = "Python (programming language)"


def test_keys_decide_for_a_whole_name_or_for_one_mention(pushing, opening, workspace, page):
    screen = opening(
        pushing(
            "Is Python a good pet?\n\nMy Python eats rats, and I work on Linux.",
            "Jordan teaches gradient descent in Python, and once did in Java. I go by bus.",
        )
    )
    looks = page.locator(".qb-mention")
    assert "qb-uncertain" in looks.filter(has_text="Jordan").get_attribute("class")
    assert "qb-uncertain" not in looks.filter(has_text="Linux").get_attribute("class")
    screen.click("Python", 2)
    screen.press(".", "1", "Escape", "Tab")
    assert "changes 2 mentions" in page.locator(".qb-head").inner_text()
    screen.press("2", "ArrowRight", "ArrowRight", "-", "Control+z", "Space")
    assert screen.options()[:2] == ["Michael Jordan", "Michael I. Jordan"]
    assert "basketball" in page.locator(".qb-options li").first.inner_text()
    assert page.locator(".qb-options a").first.get_attribute("href").endswith("/Michael_Jordan")
    screen.press("2")
    if picture := os.environ.get("SCREENSHOT"):
        page.screenshot(path=picture)
    screen.press("Tab", "Tab", "Shift+Tab", "Delete")
    screen.click("bus", button="right")
    screen.click("Java")
    page.keyboard.down("Control")
    screen.click("Linux")
    page.keyboard.up("Control")
    screen.press("-")
    screen.submit()
    assert exported(workspace) == [
        ("Python", "Pythonidae"),
        ("Python", "Pythonidae"),
        ("Linux", None),
        ("Jordan", "Michael I. Jordan"),
        ("Python", LANGUAGE),
        ("Java", None),
    ]


def test_any_page_is_found_and_open_questions_come_back(pushing, opening, workspace, page):
    screen = opening(pushing("Linux 😀😀 suits Bertie, the States, Hermes, Zorb and Quux. Bertie!"))
    screen.click("Linux")
    screen.drag("erti")
    assert screen.tags() == ["Linux", "?"]
    assert screen.options() == []
    screen.type("einst")
    assert screen.options()[0] == "Albert Einstein"
    assert "physicist" in page.locator(".qb-options li").first.inner_text()
    screen.press("Enter")

    screen.drag("States")
    screen.options()
    screen.press("/")
    page.keyboard.insert_text("https://en.wikipedia.org/wiki/America")
    assert screen.options()[0] == "United States"
    screen.press("Enter")
    screen.drag("Hermes")
    screen.paste("https://en.wikipedia.org/wiki/Mercury")
    assert screen.options()[0] == "Mercury (planet)" and "Mercury" not in screen.options()
    screen.press("Enter")
    screen.drag("Zorb")
    screen.options()
    screen.type("gradient desc")
    screen.choose("None of these: keep “gradient desc”")
    screen.drag("Quux")
    screen.submit()
    decided = [
        ("Linux", "Linux"),
        ("Bertie", "Albert Einstein"),
        ("States", "United States"),
        ("Hermes", "Mercury (planet)"),
        ("Bertie", "Albert Einstein"),
    ]
    assert exported(workspace) == decided
    assert qb.status(workspace).undecided == 2 and "review push" in qb.status(workspace).next_step

    pushed = qb.push(workspace)
    assert (pushed.sent, qb.push(workspace).sent) == (1, 0)
    screen = opening(pushed)
    assert "gradient desc" in page.locator(".qb-notes").inner_text()
    assert screen.options()[0] == "Gradient descent"
    screen.press("1", "Space")
    page.get_by_role("button", name="NIL").click()
    screen.submit()
    assert exported(workspace) == [
        *decided[:4],
        ("Zorb", "Gradient descent"),
        ("Quux", None),
        decided[4],
    ]
    assert qb.read_dataset(workspace.path / "out").threads[0].posts[0].complete


def test_text_looks_as_written_and_all_twenty_candidates_are_reached(
    pushing, opening, workspace, page
):
    namesakes = [{"title": f"Rocky ({n:02})", "description": f"Number {n}"} for n in range(19)]
    markup = "<script>window.hacked=1</script> &amp; $text {{idx}}"
    entities = [*namesakes, {**NASTY_ENTRY, "aliases": ["Rocky"]}]
    text = f"Who is Rocky? {markup}\n    𝐁𐌰😀 indented"
    pushed = pushing(text, "שלום עולם!", entities=entities)
    screen = opening(pushed)
    assert page.locator(".qb-text").first.inner_text() == text
    assert screen.boxes("!")[0]["left"] < screen.boxes("שלום")[0]["left"]
    screen.click("Rocky")
    assert (len(screen.options()), screen.options()[0]) == (20, NASTY)
    screen.press("Shift+Digit0")
    screen.submit()
    assert exported(workspace) == [("Rocky", "Rocky (18)")]
    assert page.evaluate("window.hacked") is None

    page.goto(screen.address)
    page.get_by_text("Who is Rocky?").wait_for()
    header = page.locator(".lsf-table-head").inner_text().lower()
    assert all(name in header for name in ("title", "topics", "mentions", "uncertainty"))
    assert not any(name in header for name in ("palette", "screen", "key"))


def test_an_update_by_another_reviewer_is_a_second_opinion_to_adjudicate(
    pushing, opening, workspace, page, label_studio
):
    pushed = pushing("Is Python good on Linux, says Zorblat Junior?")
    [task] = label_studio.lead.tasks(pushed)
    label_studio.lead.submit(task, result=corrected(task) + added(task, "Zorblat", link_to("Bus")))
    qb.pull(workspace)
    label_studio.invited("second@example.org")
    log_in(page, label_studio, "second@example.org")
    screen = OwnScreen(page, label_studio, pushed)
    page.goto(f"{screen.address}?task={task['id']}")
    page.locator(".qb-mention").first.wait_for(timeout=90_000)
    screen.click("Python")
    screen.press("2")
    screen.drag("Zorblat Junior")
    page.get_by_role("button", name="NIL").click()
    screen.submit()
    assert exported(workspace) == [("Linux", "Linux")]
    assert list(qb.agreement(workspace).reviewers) == ["lead@example.org", "second@example.org"]
    found = qb.status(workspace)
    assert (found.disagreements, found.next_step) == (3, "qbuild review adjudicate")

    screen = opening(qb.adjudicate(workspace))
    assert "Your decision replaces theirs" in screen.guidelines
    assert screen.tags() == ["?", "Linux", "?", "?"]
    assert "second@example.org: Pythonidae" in page.locator(".qb-notes").inner_text()
    screen.choose("Pythonidae")
    screen.press("Tab")
    assert "NIL, on “Zorblat Junior”" in page.locator(".qb-notes").inner_text()
    screen.press("Tab", "-")
    screen.submit()
    assert exported(workspace) == [
        ("Python", "Pythonidae"),
        ("Linux", "Linux"),
        ("Zorblat Junior", None),
    ]
    assert qb.status(workspace).disagreements == 0


def test_search_needs_a_login(label_studio):
    assert httpx.get(f"{label_studio.url}/qbuild/search?q=linux").status_code == 403
    found = label_studio.invited("second@example.org").call("GET", "/qbuild/search?q=linu")
    assert found[0]["title"] == "Linux"
