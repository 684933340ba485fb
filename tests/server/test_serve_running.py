"""The server among several clients, through a change of catalogue, and as it is stopped."""

import json
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import quorael_builder as qb
from db.datasets.thread_parts import PART_CHARACTERS
from tests.support import wikis
from tests.support.serving import PRODUCTS, client_of, entities, list_products

SENTENCE = "We tried the Zorbo Pump today. " + "It was wet. " * 100
LONG = SENTENCE * (6 * PART_CHARACTERS // len(SENTENCE))
NEWER = [*PRODUCTS, {"id": "A-3", "title": "Vexa Kettle"}]


class GatedDetector:
    """Finds the products, and waits at each part of a long text until the test lets it go on."""

    def __init__(self):
        self.arrived, self.allowed = threading.Semaphore(0), threading.Semaphore(0)
        self.long_parts = 0

    def find(self, texts):
        if any(len(text) > PART_CHARACTERS // 4 for text in texts):
            self.long_parts += 1
            self.arrived.release()
            assert self.allowed.acquire(timeout=60)
        names = re.compile("Zorbo Pump|Vexa Kettle|Kettle")
        return [[(*match.span(), 1.0) for match in names.finditer(text)] for text in texts]

    def wait_for_a_part(self):
        assert self.arrived.acquire(timeout=60)


@pytest.fixture
def shop(workspace):
    return list_products(workspace)


def sent_by_hand(http, text):
    body = json.dumps({"text": text}).encode()
    connection = socket.create_connection((http.base_url.host, http.base_url.port), timeout=60)
    head = f"POST /link HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def test_a_short_request_is_answered_between_the_parts_of_a_long_one(shop):
    detector = GatedDetector()
    with client_of(shop, detector=detector) as http, ThreadPoolExecutor(1) as pool:
        long = pool.submit(http.post, "/link", json={"text": LONG})
        detector.wait_for_a_part()
        with sent_by_hand(http, "A Kettle.") as short:
            http.get("/health")
            detector.allowed.release(2)
            assert short.recv(12) == b"HTTP/1.1 200"
        assert not long.done()
        detector.allowed.release(10)
        links = long.result().json()["links"]
    spans = [match.span() for match in re.finditer("Zorbo Pump", LONG)]
    assert [(link["start"], link["end"]) for link in links] == spans
    assert [link["id"] for link in links] == [f"text|text|{start}|{end}" for start, end in spans]


def test_the_work_ends_when_its_sender_leaves(shop):
    detector = GatedDetector()
    with client_of(shop, detector=detector) as http:
        with sent_by_hand(http, LONG):
            detector.wait_for_a_part()
        http.get("/health"), http.get("/health")
        detector.allowed.release(10)
        for _ in range(3):
            assert entities(http.post("/link", json={"text": "A Kettle."})) == ["Kettle"]
    assert detector.long_parts == 1


def test_an_import_is_served_at_once(shop):
    with client_of(shop) as http:
        asked = {"text": "We have a Vexa Kettle at home."}
        assert entities(http.post("/link", json=asked)) == ["Kettle"]
        list_products(shop, NEWER)
        assert entities(http.post("/link", json=asked)) == ["Vexa Kettle"]
        assert http.get("/search?q=vexa").json()["entities"][0]["id"] == "A-3"


def test_no_reply_mixes_two_catalogues(shop):
    detector = GatedDetector()
    with client_of(shop, detector=detector) as http, ThreadPoolExecutor(1) as pool:
        text = LONG.replace("Zorbo Pump", "Vexa Kettle")
        long = pool.submit(http.post, "/link", json={"text": text})
        detector.allowed.release()
        detector.wait_for_a_part(), detector.wait_for_a_part()
        list_products(shop, NEWER)
        detector.allowed.release(30)
        assert entities(long.result()) == ["Vexa Kettle"] * text.count("Vexa Kettle")


@pytest.mark.parametrize("on_windows", [False, True])
def test_a_new_build_is_served_at_once(shop, monkeypatch, on_windows):
    replace = Path.replace

    def replace_unless_open(source, target):
        if target == shop.kb_path:
            raise PermissionError(13, "The file is being used by another process")
        return replace(source, target)

    with client_of(shop) as http:
        asked = {"text": "Ask Albert Einstein.", "spans": [[4, 19]]}
        assert entities(http.post("/link", json=asked)) == [None]
        if on_windows:
            monkeypatch.setattr(Path, "replace", replace_unless_open)
        qb.build_kb(shop, wikis.write_dump(shop.path / "wiki.xml", wikis.PAGES))
        assert entities(http.post("/link", json=asked)) == ["Albert Einstein"]


def test_a_deleted_knowledge_base_is_named_and_its_successor_is_served(shop):
    with client_of(shop) as http:
        shop.kb_path.unlink()
        refused = http.post("/link", json={"text": "A Vexa Kettle."})
        assert (refused.status_code, "no knowledge base" in refused.text) == (503, True)
        list_products(shop, NEWER)
        assert entities(http.post("/link", json={"text": "A Vexa Kettle."})) == ["Vexa Kettle"]


def test_a_stopped_server_answers_the_open_request_and_ends_well(shop):
    command = [sys.executable, "-m", "quorael_builder", "-w", shop.path, "serve", "--port", "0"]
    command += ["--model", "prior", "--detector", "dictionary", "--no-token"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as server:
        try:
            url = server.stdout.readline().split()[1]
            with (
                httpx.Client(base_url=url, trust_env=False) as http,
                sent_by_hand(http, LONG * 4) as connection,
            ):
                assert entities(http.post("/link", json={"text": "A Kettle."})) == ["Kettle"]
                server.terminate()
                assert connection.makefile("rb").read()[9:12] in (b"200", b"503")
            assert (server.wait(60), server.stderr.read()) == (0, "")
        finally:
            server.kill()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.test"},
        {"X-Forwarded-For": "192.0.2.7"},
        {"X-Forwarded-Host": "links.example.org"},
        {"X-Real-IP": "192.0.2.7"},
        {"Forwarded": "for=192.0.2.7"},
        {"Via": "1.1 proxy"},
        {"Origin": "https://other.example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
    ids=str,
)
def test_what_is_not_local_needs_a_token(shop, headers):
    with client_of(shop) as http:
        refused = http.get("/search?q=kettle", headers=headers)
        assert (refused.status_code, "--no-token" in refused.text) == (403, True)
        assert http.get("/search?q=kettle", headers={"Origin": str(http.base_url)}).is_success
    with client_of(shop, token="s3cret") as http:
        assert http.get("/search?q=kettle").status_code == 401
        headers = headers | {"Authorization": "Bearer s3cret"}
        assert http.get("/search?q=kettle", headers=headers).is_success
