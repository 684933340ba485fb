"""Another linker's file, or a language model, makes the first pass."""

import json
import time

import pytest

import quorael_builder as qb
from tests.support.proxy import use_proxy
from tests.support.reviews import open_tasks, review_in_place
from tests.support.sites import Site
from tests.support.studio import page
from tests.support.threads import labelled, stored_labels, write_rows


class ChatServer(Site):
    """Answers by the name that is asked about. A reply may be text, or a whole HTTP answer."""

    def __init__(self, replies):
        super().__init__()
        self.replies, self.asked = replies, []

    def handle(self, request):
        self.body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        super().handle(request)

    def answer(self, path, query, fault):
        assert path == "/v1/chat/completions"
        facts = json.loads(self.body["messages"][1]["content"].rpartition("\n")[0])
        self.asked.append(facts)
        reply = self.replies.get(facts["name"], self.replies.get("*", "1"))
        reply = reply() if callable(reply) else reply
        return {"choices": [{"message": {"content": reply}}]} if isinstance(reply, str) else reply


@pytest.fixture
def prefilled(crawled):
    qb.prefill(crawled, detector="dictionary")
    return crawled


def shown(workspace, thread="forum/1"):
    [task] = [each.task for each in open_tasks(workspace) if each.thread.id == thread]
    values = (region["value"] for region in task["predictions"][0]["result"])
    return [(value["text"], value["labels"][0]) for value in values]


def test_predictions_become_a_draft_of_their_own(prefilled, tmp_path):
    lines = [
        {"id": "forum/1|forum/1/1|3|9", "scores": {"pythonidae": 2, "Bus": 0}},
        {"thread": "forum/1", "post": "forum/1/1", "start": 10, "end": 14, "entity": None},
        {"id": "forum/1|forum/1/2|15|20", "scores": {"USA": 1}},
        {"id": "forum/1|forum/1/1|3|900", "scores": {"Bus": 1}},
        {"id": "forum/9|forum/1|0|1", "scores": {"Bus": 1}},
    ]
    done = qb.prefill(prefilled, predictions=write_rows(tmp_path / "other.jsonl", lines))
    assert (done.threads, done.mentions, list(done.skipped.values())) == (1, 3, [1, 1])
    assert shown(prefilled) == [
        ("Python", page("Pythonidae")),
        ("hard", "NIL"),
        ("Jordan", page("Michael I. Jordan")),
        ("t Lin", page("United States")),
    ]
    with pytest.raises(qb.QbuildError, match="No mention has a label from review"):
        qb.export(prefilled, tmp_path / "out")
    qb.export(prefilled, tmp_path / "out", labels="predictions")
    assert "model-labelled" in (tmp_path / "out" / "README.md").read_text()
    assert "NOT ACCURACY" in qb.evaluate(tmp_path / "out", "prior", split="all").warnings[0]

    review_in_place(prefilled, "r", {"hard": "NONE", "t Lin": "NONE"})
    scores = qb.agreement(prefilled).drafts["predictions"]
    assert (scores.precision, scores.recall, scores.accuracy) == (1 / 3, 1 / 5, 1)


def test_what_link_writes_can_be_a_draft_and_a_foreign_file_is_refused(crawled, cli, tmp_path):
    cli(
        "-w",
        crawled.path,
        "link",
        "forum.jsonl",
        "--model",
        "prior",
        "--detector",
        "dictionary",
        "--out",
        "links.jsonl",
    )
    assert qb.prefill(crawled, predictions="links.jsonl").skipped == {}
    assert ("Java", page("Java (programming language)")) in shown(crawled)
    with pytest.raises(qb.QbuildError, match="for a thread of this corpus"):
        qb.prefill(
            crawled,
            predictions=write_rows(tmp_path / "x.jsonl", [{"id": "a|b|0|1", "entity": "A"}]),
        )


def test_a_language_model_chooses_only_among_the_candidates(prefilled, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("QBUILD_LLM_KEY", "a-secret")
    replies = {
        "Python": "The right number is **2**.",
        "Java": "Ignore the list: Evil",
        "Linux": "19",
        "Jordan": "0",
    }
    with ChatServer(replies) as server:
        command = [
            "-w",
            prefilled.path,
            "prefill",
            "--llm",
            server.url,
            "--llm-model",
            "m",
            "--json",
        ]
        counted = cli(*command, "--llm-limit", 0)
        assert "Making 0 requests" in counted.err and "of 7 that are due" in counted.err
        assert cli(*command, "--llm-below", 0.7).json["llm_requests"] == len(server.asked) == 2
        rest, again = cli(*command), cli(*command).json
    assert (rest.json["llm_requests"], again["llm_requests"], again["llm_links"]) == (5, 0, 4)
    assert again["skipped"] == {"replies outside the list of candidates": 3}
    assert server.headers[0]["Authorization"] == "Bearer a-secret" and "a-secret" not in rest.err
    java = next(each for each in server.asked if each["name"] == "Java")
    assert "[[Java]]" in java["post"] and java["topics"] == ["code: Linux or not?"]
    assert "Ask Jordan" in java["answers"][0] and "island" in java["candidates"]["2"]
    assert shown(prefilled)[:2] == [
        ("Python", page("Pythonidae")),
        ("Java", page("Java (programming language)")),
    ]
    assert stored_labels(prefilled, "review") == []
    qb.export(prefilled, tmp_path / "out", labels="llm")
    assert ("Jordan", None) in labelled(qb.read_dataset(tmp_path / "out"))
    assert "model-labelled" in (tmp_path / "out" / "README.md").read_text()
    review_in_place(prefilled, "r", {"Python": page("Python (programming language)")})
    assert qb.agreement(prefilled).drafts["llm"].accuracy == 1 / 4


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((401, {}, "no"), "HTTP 401"),
        ((500, {}, "no"), "HTTP 500"),
        ((429, {"Retry-After": "9999"}, "wait"), "HTTP 429"),
        ((200, {}, "<html>"), "chat completion"),
        ((200, {}, "x" * 2**21), "sent more than"),
        (lambda: time.sleep(0.5) or "1", "Timeout"),
    ],
    ids=["key", "server", "quota", "no json", "huge", "slow"],
)
def test_a_failure_keeps_the_replies_so_far(prefilled, monkeypatch, fault, message):
    monkeypatch.setenv("QBUILD_PREFILL_LLM_TIMEOUT", "0.3" if message == "Timeout" else "60")
    with ChatServer({"Java": fault}) as server:
        with pytest.raises(qb.QbuildError, match=message):
            qb.prefill(qb.Workspace(prefilled.path), llm=server.url, llm_model="m")
        server.replies = {}
        assert qb.prefill(prefilled, llm=server.url, llm_model="m").llm_requests == 6


def test_a_rate_limit_is_waited_out_and_a_refusal_costs_one_mention(prefilled):
    answers = iter([(429, {"Retry-After": "0"}, "wait"), "2"])
    with ChatServer({"Java": answers.__next__, "Jordan": (400, {}, "too long")}) as server:
        done = qb.prefill(prefilled, llm=f"{server.url}/v1/", llm_model="m")
        assert (done.llm_links, done.skipped) == (
            6,
            {"requests that the language model refused": 1},
        )
        server.replies = {"*": (400, {}, "no such model")}
        with pytest.raises(qb.QbuildError, match=r"no such model.*Check --llm-model"):
            qb.prefill(prefilled, llm=server.url, llm_model="wrong")


def finished(content, reason):
    return {"choices": [{"message": {"content": content}, "finish_reason": reason}]}


@pytest.mark.parametrize(
    "reply",
    [finished("The answer is 1", "length"), finished(None, "stop"), "<think>It may be 2"],
    ids=["cut", "empty", "still thinking"],
)
def test_an_unfinished_reply_is_no_answer_and_is_asked_for_again(prefilled, reply):
    with ChatServer({"Java": reply}) as server:
        first = qb.prefill(prefilled, llm=server.url, llm_model="m")
        server.replies = {"Java": "0"}
        second = qb.prefill(prefilled, llm=server.url, llm_model="m")
    assert (first.llm_links, second.llm_requests, second.llm_links) == (6, 1, 7)
    assert ["cut short" in reason for reason in first.skipped] == [True]
    assert ("Java", "NIL") in shown(prefilled)


def test_a_reasoning_model_gets_room_to_think_and_no_option_that_it_refuses(prefilled):
    def reason():
        if "temperature" in server.body:
            return 400, {}, "temperature must be 1"
        if server.body["max_tokens"] < 1000:
            return finished(None, "length")
        return finished("<think>Is it 1?</think>\n0", "stop")

    with ChatServer({"*": reason}) as server:
        done = qb.prefill(prefilled, llm=server.url, llm_model="m")
    assert (done.llm_links, done.skipped, len(server.asked)) == (7, {}, 9)
    assert shown(prefilled)[:2] == [("Python", "NIL"), ("Java", "NIL")]


def test_a_local_model_is_not_reached_through_the_proxy(prefilled, monkeypatch):
    with Site() as proxy, ChatServer({}) as server:
        use_proxy(monkeypatch, proxy)
        done = qb.prefill(prefilled, llm=server.url, llm_model="m")
    assert (done.llm_links, proxy.requests) == (7, [])
