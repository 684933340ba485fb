"""The linking server, over real HTTP and in a real browser."""

import json
import shlex
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import huggingface_hub
import msgspec
import pytest
from pynif import NIFCollection

import quorael_builder as qb
from tests.support.namesakes import namesakes
from tests.support.threads import write_rows
from tests.support.wikis import NASTY, NASTY_ENTRY

TEXT = "😀 Is Python better than Java?"


@pytest.fixture
def serving(crawled, tmp_path):
    own = [{**NASTY_ENTRY, "aliases": ["Rocky"], "url": "javascript:1"}]
    qb.import_entities(crawled, write_rows(tmp_path / "own.jsonl", own))
    return lambda model="prior", **options: qb.link_server(
        model, workspace=crawled, detector="dictionary", port=0, **options
    )


@pytest.fixture
def http(serving):
    with serving(token=False) as server, httpx.Client(base_url=server.url, timeout=60) as client:
        yield client


def test_answers_equal_those_of_link_even_when_requests_share_a_pass(http, crawled):
    texts = [f"{'So, ' * n}{TEXT} Ask Jordan." for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda text: http.post("/link", json={"text": text}), texts))
    with qb.Linker("prior", workspace=crawled, detector="dictionary") as linker:
        expected = [{"links": msgspec.to_builtins(linker.link_text(text))} for text in texts]
    assert [each.json() for each in replies] == expected and len(expected[0]["links"]) == 3
    assert http.get("/health").json() == {"status": "ok"}
    assert (
        http.get("/search", params={"q": "einst"}).json()["entities"][0]["title"]
        == "Albert Einstein"
    )
    described = http.get("/openapi.json").json()
    assert {"/link", "/nif", "/health"} <= described["paths"].keys()
    assert "Thread" in described["components"]["schemas"]


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/link", "{", 400, "truncated"),
        ("/link", "{}", 400, "Give one of"),
        ("/link", '{"txt": "a"}', 400, "unknown field"),
        ("/link", '{"text": "a", "spans": [[0, 9]]}', 400, "offsets"),
        ("/link", b"\xff", 400, "UTF-8"),
        ("/link", "[" * 100_000, 400, "nested"),
        ("/link", json.dumps({"texts": ["a"] * 1001}), 413, "1,000 posts"),
        ("/nif", "no turtle", 400, "not NIF"),
        ("/nif", "", 400, "no nif:isString"),
    ],
    ids=range(9),
)
def test_a_bad_request_is_explained(http, path, body, status, message):
    reply = http.post(path, content=body)
    assert (reply.status_code, message in reply.json()["detail"]) == (status, True)


def test_an_oversized_request_is_refused_before_its_body_is_sent(http):
    with socket.create_connection((http.base_url.host, http.base_url.port), timeout=20) as raw:
        raw.sendall(b"POST /link HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\n")
        assert raw.recv(12) == b"HTTP/1.1 413"
    assert http.post("/link", content=iter([b" " * 2**19] * 3)).status_code == 413


def test_a_token_guards_all_but_health(serving):
    with serving(token="s3cret") as server, httpx.Client(base_url=server.url) as client:
        assert "s3cret" not in repr(server)
        codes = [
            client.get(path).status_code for path in ("/health", "/search?q=a", "/entities?title=a")
        ]
        assert (codes, client.post("/link", json={"text": TEXT}).status_code) == (
            [200, 401, 401],
            401,
        )
        assert client.get("/search?q=a", headers={"Authorization": "Bearer s3cret"}).is_success


def test_a_token_is_made_unless_the_server_is_for_this_machine_alone(serving):
    with serving() as first, serving() as second:
        url, bearer = f"{first.url}/entities?title=Linux", "Bearer {0.token}".format
        replies = [httpx.get(url, headers={"Authorization": bearer(s)}) for s in (first, second)]
        assert [reply.status_code for reply in (*replies, httpx.get(url))] == [200, 401, 401]
    with (
        pytest.raises(qb.QbuildError, match="Leave out --no-token"),
        serving(token=False, host="0.0.0.0"),
    ):
        pass


@pytest.mark.parametrize("given", [False, True])
def test_pynif_reads_the_answer(http, given):
    asked = NIFCollection(uri="http://example.org/all")
    context = asked.add_context(uri="http://example.org/doc#char=0,29", mention=TEXT)
    if given:
        context.add_phrase(beginIndex=24, endIndex=28)
    reply = http.post("/nif", content=asked.dumps(format="turtle"))
    [answered] = NIFCollection.loads(reply.text, format="turtle").contexts
    found = sorted((each.beginIndex, each.mention, each.taIdentRef) for each in answered.phrases)
    assert found == [
        (start, name, f"http://en.wikipedia.org/wiki/{name}_%28programming_language%29")
        for start, name in [(5, "Python"), (24, "Java")][given:]
    ]


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("served")
    qb.write_dataset(namesakes("answers", 20), folder / "d")
    qb.train(folder / "d", folder / "m", preset="light", encoder=tiny["bert"], epochs=1, nil=False)
    return folder / "m"


def link_on_page(page, question, *answers):
    page.get_by_label("Question").fill(question)
    for answer in answers:
        page.get_by_role("button", name="Add an answer").click()
        page.keyboard.insert_text(answer)
    page.get_by_role("button", name="Link", exact=True).click()


def test_the_front_page(serving, model, page):
    with serving(model, token="s3cret") as server:
        page.goto(server.url)
        page.get_by_label("Token").fill("wrong")
        link_on_page(page, f"{TEXT} <img src=x onerror=document.title=1>", "Ask Rocky.")
        page.get_by_text("The token is missing or wrong. Enter it above").wait_for()
        page.get_by_label("Token").fill("s3cret")
        page.get_by_role("button", name="Link", exact=True).click()
        page.locator("#posts button", has_text="Java").click()
        page.get_by_text("an island of Indonesia").wait_for()
        evidence = page.inner_text("#evidence")
        for words in ("None of these", "answers: Ask Rocky.", "raises (+) or lowers"):
            assert words in evidence
        assert "? <img src=x onerror=document.title=1>" in page.inner_text("#posts")
        page.locator("#posts button", has_text="Rocky").click()
        page.locator("#evidence small", has_text=NASTY).wait_for()
        assert (page.locator("img, #evidence a").count(), page.title()) == (0, "qbuild")
        page.fill("#search", "linu")
        page.locator("#found li", has_text="operating systems").wait_for()
    page.get_by_role("button", name="Link", exact=True).click()
    page.get_by_text("Check that `qbuild serve` still runs").wait_for()


def test_the_printed_url_signs_in_and_back_keeps_what_was_typed(serving, page):
    with serving(token="a+b &c") as server:
        page.goto(server.page)
        page.get_by_label("Topics").fill("code")
        link_on_page(page, TEXT, "Ask Jordan.", "Or use Linux.")
        page.locator("#posts button", has_text="Linux").wait_for()
        assert page.url == f"{server.url}/"
        page.get_by_role("link", name="The API").click()
        page.get_by_role("heading", name="POST /link").wait_for()
        page.go_back()
        page.get_by_role("button", name="Link", exact=True).click()
        page.locator("#posts button", has_text="Linux").wait_for()
        typed = [box.input_value() for box in page.locator("textarea, #topics").all()]
        assert typed == [TEXT, "Ask Jordan.", "Or use Linux.", "code"]
        page.goto(f"{server.url}/#token=old")
        page.get_by_role("button", name="Link", exact=True).click()
        page.get_by_label("Token").wait_for()


def test_a_laptop_shows_ten_candidates_beside_the_text(serving, crawled, model, page, tmp_path):
    rows = [
        {"title": f"Wren {n}", "aliases": ["Wren"], "description": "a small brown bird, " * 20}
        for n in range(10)
    ]
    qb.import_entities(crawled, write_rows(tmp_path / "wrens.jsonl", rows))
    with serving(model) as server:
        page.set_viewport_size({"width": 1280, "height": 800})
        page.goto(server.page)
        link_on_page(page, "I saw a Wren today.", "Which one?")
        (mention := page.locator("#posts button", has_text="Wren")).click()
        page.locator("#evidence table").wait_for()
        boxes = [row.bounding_box() for row in page.locator("#evidence tr:has(small)").all()]
        text = mention.bounding_box()
        assert len(boxes) >= 10 and all(text["x"] + text["width"] < box["x"] for box in boxes)
        for box in [text, *boxes[:10]]:
            assert 0 <= box["y"] <= 800 - box["height"] and box["x"] + box["width"] <= 1280


def test_the_evidence_opens_in_the_window_beside_its_mention(serving, page):
    code = "```\nname: a\n---\nname: b\n```"
    with serving() as server:
        page.set_viewport_size({"width": 400, "height": 600})
        page.goto(server.page)
        assert page.get_by_label("Token").is_hidden()
        link_on_page(page, f"{code}\n" + "Is Python good?\n" * 80)
        for at in (0, 40, 79):
            (mention := page.locator("#posts button").nth(at)).click()
            page.locator("#evidence table").wait_for()
            above, evidence = mention.bounding_box(), page.locator("#evidence").bounding_box()
            assert 0 <= above["y"] <= evidence["y"] - above["height"]
            assert evidence["y"] + evidence["height"] <= 601
        assert page.locator("#posts p").count() == 1 and code in page.inner_text("#posts")


def test_old_results_give_way_to_a_sign_of_work_and_an_abstention_is_not_green(serving, page):
    with serving() as server:
        page.goto(server.page)
        link_on_page(page, TEXT)
        page.locator("#posts button").first.click()
        page.locator("#evidence table").wait_for()
        held = []
        page.route("**/link", lambda route: held.append(route))
        with page.expect_request("**/link"):
            link_on_page(page, TEXT)
        page.get_by_text("Linking…").wait_for()
        assert page.inner_text("#posts") + page.inner_text("#evidence") == ""
        reply = held[0].fetch().json()
        reply["links"][1]["entity"] = None
        held[0].fulfill(json=reply)
        page.locator("#posts button", has_text="Java not linked").wait_for()
        colours = page.locator("#posts button").evaluate_all(
            "buttons => buttons.map(button => getComputedStyle(button).backgroundColor)"
        )
        assert colours == ["rgba(22, 163, 74, 0.2)", "rgba(0, 0, 0, 0)"]


def test_the_api_is_described_without_any_other_host(serving, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    with serving() as server:
        page.goto(server.url)
        page.get_by_role("link", name="The API").click()
        routes = {"POST /link", "POST /nif", "GET /search", "GET /entities", "GET /health"}
        page.get_by_role("heading", name="POST /link").wait_for()
        assert set(page.locator("h2").all_inner_texts()) == routes
        assert "list of Thread or null" in page.get_by_role("row", name="threads").inner_text()
        assert all(url.startswith(server.url) for url in requests)
        _, _, header, _, body, url = shlex.split(page.inner_text("#example"))
        headers = dict([header.replace("TOKEN", server.token).split(": ")])
        for example in (body, page.inner_text("#thread")):
            assert "links" in httpx.post(url, content=example, headers=headers).json()


def test_a_model_is_ready_for_the_hub_and_loads_by_its_name(model, crawled, tmp_path, monkeypatch):
    assert huggingface_hub.ModelCard.load(model / "README.md").data.library_name == "qbuild"
    # The Hub's own cache, as a download leaves it, stands in for the Hub.
    commit, cached = "0" * 40, tmp_path / "hub" / "models--team--linker"
    shutil.copytree(model, cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with qb.Linker("team/linker", workspace=crawled, detector="dictionary") as linker:
        assert [link.text for link in linker.link_text(TEXT)] == ["Python", "Java"]
    with pytest.raises(qb.QbuildError, match="Hugging Face Hub"):
        qb.Linker("team/absent", workspace=crawled).link_text(TEXT)
