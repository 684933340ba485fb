"""Keys, boundaries, search and new entities on qbuild's own screen."""

import httpx

import quorael_builder as qb
from tests.support.screens import exported, log_in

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
    screen.press("n", "+")
    screen.type("quu")
    screen.press("Enter", "n")
    screen.submit()
    assert exported(workspace) == [("𝐙𝐨𝐫𝐛", None), ("𝓠𝓾𝓾𝔁", None), ("Linux", "Linux")]
    assert qb.push(workspace).sent == 0


def test_no_key_is_trapped_where_nothing_is_listed(pushing, opening, workspace, page):
    screen = opening(pushing("Linux suits Zorb, Quux and Frob."))
    for words, key in [("Zorb", "n"), ("Quux", "x"), ("Frob", "Escape")]:
        screen.drag(words)
        assert screen.options() == []
        screen.press(key)
    assert screen.tags() == ["Linux", "NIL", "?"]
    assert page.locator(".qb-selected").count() == 0
    screen.press("u", "/", "Escape")
    assert page.locator(".qb-selected").count() == 0
    screen.press("u", "n", "/")
    screen.type("nx")
    screen.submit()
    assert exported(workspace) == [("Linux", "Linux"), ("Zorb", None), ("Frob", None)]


def test_keys_work_on_a_cyrillic_layout_and_follow_the_letters_of_a_latin_one(
    pushing, opening, page
):
    screen = opening(pushing("Java, Linux or Python?"))
    russian_n, russian_x, dvorak_n = ("т", "KeyN"), ("ч", "KeyX"), ("n", "KeyL")
    for key, code in (russian_n, russian_x, dvorak_n):
        screen.press("Tab")
        page.evaluate(_KEY, {"key": key, "code": code})
    assert screen.tags() == ["NIL", "✗", "NIL"]
    page.evaluate(_KEY, {"key": ".", "code": "Slash"})
    assert page.locator(".qb-search:focus").count() == 1


def test_a_prefix_stays_out_of_a_name_and_keys_move_a_boundary(pushing, opening, workspace):
    screen = opening(pushing("Linux הותקן בירושלים", "زرت بالقاهرة", "Ask Zorblats."))
    screen.press("+")
    screen.type("ירושלים")
    screen.press("Enter", "n", "+")
    screen.type("بالقاهرة")
    screen.press("Enter", "Shift+ArrowDown", "n", "+")
    screen.type("zorb")
    screen.press("Enter", "n", "Shift+ArrowLeft")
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
