"""Keys, boundaries, search and new entities on qbuild's own screen."""

import httpx
from playwright.sync_api import expect

import quorael_builder as qb
from tests.support.screens import exported, log_in
from tests.support.threads import write_rows

_KEY = """(key) => document.body.dispatchEvent(
    new KeyboardEvent("keydown", { ...key, bubbles: true, cancelable: true })
)"""


def test_an_address_links_its_own_page_or_none(pushing, opening, workspace):
    screen = opening(pushing("Ask Bertie about Linux, Zorb and Quux."))
    for words, address in [
        ("Bertie", "en.wikipedia.org/wiki/Albert_Einstein"),
        ("Zorb", "https://en.wikipedia.org/wiki/Michael_Jordon"),
        ("Quux", "https://de.wikipedia.org/wiki/Bus"),
    ]:
        screen.drag(words)
        screen.paste(address)
        screen.press("Enter")
        screen.options()
    screen.submit()
    assert exported(workspace) == [
        ("Bertie", "Albert Einstein"),
        ("Linux", "Linux"),
        ("Zorb", "Michael Jordon"),
    ]


def test_a_name_in_styled_letters_is_exported_and_not_asked_again(pushing, opening, workspace):
    screen = opening(pushing("𝐙𝐨𝐫𝐛 and 𝓠𝓾𝓾𝔁 like Linux."))
    screen.drag("𝐙𝐨𝐫𝐛")
    screen.press("-", "+")
    screen.type("quu")
    screen.press("Enter", "-")
    screen.submit()
    assert exported(workspace) == [("𝐙𝐨𝐫𝐛", None), ("𝓠𝓾𝓾𝔁", None), ("Linux", "Linux")]
    assert qb.push(workspace).sent == 0


def test_no_key_is_trapped_where_nothing_is_listed(pushing, opening, workspace, page):
    screen = opening(pushing("Linux suits Zorb, Quux and Frob."))
    for words, key in [("Zorb", "-"), ("Quux", "Delete"), ("Frob", "Escape")]:
        screen.drag(words)
        assert screen.options() == []
        screen.press(key)
    assert screen.tags() == ["Linux", "NIL", "?"]
    assert page.locator(".qb-selected").count() == 0
    screen.press("Space", "/", "Escape")
    assert page.locator(".qb-selected").count() == 0
    screen.press("Space", "-", "/")
    screen.type("nx")
    screen.submit()
    assert exported(workspace) == [("Linux", "Linux"), ("Zorb", None), ("Frob", None)]


def test_keys_work_on_other_layouts(pushing, opening, page):
    screen = opening(pushing("Java, Linux or Python?"))
    german_minus, french_two = ("-", "Slash", False), ("2", "Digit2", True)
    for key, code, shift in (german_minus, german_minus, french_two):
        screen.press("Tab")
        screen.options()
        page.evaluate(_KEY, {"key": key, "code": code, "shiftKey": shift})
    assert screen.tags() == ["NIL", "NIL", "Pythonidae"]
    page.evaluate(_KEY, {"key": "я", "code": "KeyZ", "ctrlKey": True})
    page.evaluate(_KEY, {"key": "é", "code": "Digit2"})
    assert screen.tags() == ["NIL", "NIL", "Python (programming language)"]
    assert page.locator(".qb-search:focus").input_value() == "é"


def test_a_prefix_stays_out_of_a_name_and_keys_move_a_boundary(pushing, opening, workspace):
    screen = opening(pushing("Linux הותקן בירושלים", "زرت بالقاهرة", "Ask Zorblats."))
    screen.press("+")
    screen.type("ירושלים")
    screen.press("Enter", "-", "+")
    screen.type("بالقاهرة")
    screen.press("Enter", "Shift+ArrowDown", "-", "+")
    screen.type("zorb")
    screen.press("Enter", "-", "Shift+ArrowLeft")
    screen.submit()
    assert exported(workspace)[1:] == [("ירושלים", None), ("القاهرة", None), ("Zorblat", None)]


def test_code_is_in_a_fixed_font(pushing, opening, page):
    opening(pushing({"html": "<p>On Linux, try <code>iiii</code>:</p><pre>WWWW</pre>"}))
    narrow, wide = (code.bounding_box()["width"] for code in page.locator(".qb-text code").all())
    assert narrow == wide


def test_a_failed_search_says_so(pushing, opening, page):
    screen = opening(pushing("Is Linux good?"))
    page.route("**/qbuild/search", lambda route: route.abort())
    screen.press("Tab", "/")
    screen.type("bus")
    assert screen.options()[0] == "None of these: keep “bus”"
    assert page.locator(".qb-message").inner_text().startswith("The search failed.")


def test_the_next_reviewer_is_offered_found_pages_and_new_entities(
    pushing, opening, workspace, label_studio, page
):
    pushed = pushing("Does Jordan know Snorkelwhiff?", overlap=1)
    screen = opening(pushed)
    screen.press("Tab")
    screen.type("physicist")
    screen.press("Enter")
    page.locator('.qb-tag[data-label="Albert Einstein"]').wait_for()
    screen.drag("Snorkelwhiff")
    page.get_by_role("button", name="New entity").click()
    page.get_by_label("Title of the new entity").fill("America")
    screen.press("Enter")
    page.get_by_text("That title already means “United States”").wait_for()
    page.get_by_label("Title of the new entity").fill("Snorkelwhiff <Ltd>")
    page.get_by_label("What it is").fill("A maker of snorkels")
    screen.press("Enter")
    page.locator('.qb-tag[data-label="Snorkelwhiff <Ltd>"]').wait_for()
    screen.submit()

    label_studio.invited("second@example.org")
    log_in(page, label_studio, "second@example.org")
    screen = opening(pushed)
    screen.press("Tab")
    assert screen.options() == ["Michael Jordan", "Michael I. Jordan", "Albert Einstein"]
    screen.press("3")
    screen.drag("Snorkelwhiff")
    assert screen.options() == ["Snorkelwhiff <Ltd>"]
    assert "A maker of snorkels" in page.locator(".qb-options").inner_text()
    screen.press("1")
    screen.submit()
    assert exported(workspace) == [
        ("Jordan", "Albert Einstein"),
        ("Snorkelwhiff", "Snorkelwhiff <Ltd>"),
    ]


def test_only_the_screen_of_a_reviewer_adds_an_entity(label_studio):
    new = {"name": "Frob", "title": "Frob"}
    stranger = httpx.post(f"{label_studio.url}/qbuild/create", json=new, headers={"X-Qbuild": "1"})
    other_page = label_studio.invited("second@example.org").http.post("/qbuild/create", json=new)
    assert (stranger.status_code, other_page.status_code) == (403, 403)


def test_typing_a_word_only_searches(pushing, opening, page):
    screen = opening(pushing("Is Java on Linux?"))
    before = screen.tags()
    screen.press("Tab")
    for word in ["nightjar", "xenon", "Oxon", "zoo", "urn", "2Pac", ".NET", "-ism"]:
        screen.options()
        screen.type(word)
        expect(page.locator(".qb-search")).to_have_value(word)
        assert screen.tags() == before and page.locator(".qb-alone").count() == 0
        screen.press("Escape")


def test_a_new_entity_is_in_sight_checked_kept_and_taken_back(
    pushing, opening, label_studio, page, tmp_path
):
    herons = [{"title": f"Heron (B-{n})", "description": "A pump"} for n in range(9)]
    qb.import_entities(label_studio.workspace, write_rows(tmp_path / "herons.jsonl", herons))

    def known():
        return [entity.title for entity in qb.lookup(label_studio.workspace, "Wuzzle").entities]

    screen = opening(pushed := pushing("Is Wuzzle on Linux?"))
    screen.drag("Wuzzle")
    screen.type("Heron")
    assert screen.options().index("New entity “Heron”…") == 5
    screen.choose("New entity “Heron”…")
    screen.press("Control+Enter")
    page.get_by_text("That title already means “Heron (B-").wait_for()
    page.get_by_label("Title of the new entity").fill("Wuzzle (toy)")
    screen.press("Control+Enter")
    page.locator('.qb-tag[data-label="Wuzzle (toy)"]').wait_for()
    assert "Wuzzle (toy)" in known() and label_studio.lead.tasks(pushed)[0]["annotations"] == []
    with page.expect_response("**/qbuild/discard"):
        screen.press("Control+z")
    assert screen.tags() == ["?", "Linux"] and "Wuzzle (toy)" not in known()
    expect(page.locator(".qb-options")).not_to_contain_text("Wuzzle (toy)")


def test_a_mouse_can_undo_and_get_the_help_and_a_reload_keeps_the_keys(pushing, opening, page):
    screen = opening(pushing("Is Java on Linux?"))
    assert "Link every name" in screen.guidelines
    screen.click("Linux", button="right")
    assert screen.tags()[1] == "✗" and not page.locator(".qb-help").is_visible()
    page.get_by_role("button", name="Undo").click()
    assert screen.tags()[1] == "Linux"
    for useless in (".lsf-history-buttons", ".lsf-outliner"):
        assert not page.locator(useless).is_visible()
    page.mouse.click(300, 600)
    assert page.locator(".qb-help").is_visible()
    screen.reload()
    screen.press("Tab", "-")
    assert screen.tags()[0] == "NIL" and not page.get_by_text("Labeling Instructions").is_visible()
