import asyncio
import json
import logging
import random

import pytest

import quorael_builder as qb
from crawler.sources.stackexchange.dump_rows import read_rows
from tests.support.shared import DATA, needs_data, run_until
from tests.support.sites import Site, StackExchange, generated_rows
from tests.support.threads import stored_threads

SITE = "beer.stackexchange.com"
BEER = DATA / "stackexchange" / f"{SITE}.7z"
ROWS = generated_rows(150, users=200)


def using(api, folder, timeout=30):
    folder.mkdir(exist_ok=True)
    (folder / "qbuild.toml").write_text(
        f'[crawl]\nstackexchange_api = "{api.url}"\ntimeout = {timeout}\n'
    )
    return qb.Workspace(folder)


@pytest.fixture(scope="module")
def beer(tmp_path_factory):
    rows = []
    read_rows(BEER, "posts", rows.append)
    qb.crawl(workspace := qb.Workspace(tmp_path_factory.mktemp("beer")), BEER)
    return rows, stored_threads(workspace)


@needs_data
@pytest.mark.slow
def test_the_api_gives_what_the_dump_does(beer, tmp_path):
    with StackExchange(beer[0]) as api:
        qb.crawl(workspace := using(api, tmp_path), SITE)
    assert stored_threads(workspace) == beer[1]


@needs_data
@pytest.mark.slow
def test_faults_and_kills_change_nothing(beer, tmp_path):
    rng = random.Random(0)
    with StackExchange(beer[0], flaky=True) as api:
        workspace = using(api, tmp_path, timeout=1)
        for _ in range(4):
            target = len(api.requests) + rng.randrange(5, 25)
            assert run_until(
                ["-w", tmp_path, "crawl", SITE],
                lambda at=target: len(api.requests) >= at,
                linger=rng.random() / 10,
            )
        qb.crawl(workspace, SITE)
    assert stored_threads(workspace) == beer[1]


@needs_data
@pytest.mark.parametrize("basic", [False, True])
@pytest.mark.slow
def test_a_corpus_of_the_papers_size_fits_one_days_quota(beer, tmp_path, basic):
    with StackExchange(beer[0], quota=300, basic=basic) as api:
        stored = qb.crawl(using(api, tmp_path), SITE, limit=504)
    assert stored.threads == 504
    assert len(api.requests) < 300


def test_when_the_quota_ends_the_next_run_goes_on(tmp_path):
    with StackExchange(ROWS) as api:
        qb.crawl(clean := using(api, tmp_path / "clean"), SITE)
        needed, workspace, stops = len(api.requests), using(api, tmp_path / "slow"), 0
        while True:
            api.quota = 8
            try:
                qb.crawl(workspace, SITE)
                break
            except qb.QbuildError as error:
                assert "Run the same command after 20" in str(error)
                stops += 1
                assert stops < needed
    assert stops > 1
    assert stored_threads(workspace) == stored_threads(clean)


def test_a_later_crawl_fetches_only_what_changed(tmp_path):
    with StackExchange(ROWS) as api:
        qb.crawl(workspace := using(api, tmp_path), SITE)
        assert qb.crawl(workspace, SITE).requests == 2
        api.questions[1] |= {"body": "<p>Edited</p>", "last_activity_date": 2**31}
        assert qb.crawl(workspace, SITE).new == {"revisions": 1}


def test_question_addresses_tags_and_two_sites(tmp_path):
    (urls := tmp_path / "urls.txt").write_text(
        f"My list\r\n\r\nhttps://{SITE}/q/1\r\n{SITE}/questions/99999/gone\r\n",
        encoding="utf-8-sig",
    )
    with StackExchange(ROWS) as api:
        workspace = using(api, tmp_path)
        assert qb.crawl(workspace, urls).skipped == {"questions that are deleted or unknown": 1}
        qb.crawl(
            workspace, "superuser.com/q/1", "https://superuser.com/questions/tagged/t2", limit=4
        )
    threads = {
        thread.id: [topic.name for topic in thread.topics] for thread in stored_threads(workspace)
    }
    assert threads.pop(f"{SITE}/1") == threads.pop("superuser.com/1")
    assert ["t2" in topics for topics in threads.values()] == [True] * 3


def test_the_key_goes_to_the_api_and_nowhere_else(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    with StackExchange(ROWS) as api:
        workspace = using(api, tmp_path)
        monkeypatch.setenv("QBUILD_STACKEXCHANGE_KEY", "good-key")
        qb.crawl(workspace, SITE, limit=2)
        monkeypatch.setenv("QBUILD_STACKEXCHANGE_KEY", "wrong-key")
        with pytest.raises(qb.QbuildError, match="bad_parameter") as refusal:
            qb.crawl(workspace, SITE)
    assert all("key=" in request for request in api.requests)
    assert api.headers[0]["User-Agent"].endswith("(operator@example.org)")
    written = b"".join(path.read_bytes() for path in tmp_path.iterdir()).decode("latin-1")
    assert "-key" not in written + caplog.text + str(refusal.value)
    with (
        Site() as elsewhere,
        Site({"/questions": (302, {"Location": f"{elsewhere.url}/?key=x"}, "")}) as api,
    ):
        with pytest.raises(qb.QbuildError, match="another site"):
            qb.crawl(using(api, tmp_path), SITE)
        assert elsewhere.requests == []


def test_backoff_is_obeyed(tmp_path):
    class Tired(StackExchange):
        def answer(self, path, query, fault):
            return super().answer(path, query, "backoff")

    with Tired(ROWS[:1]) as api:
        qb.crawl(using(api, tmp_path), SITE)
    assert api.times[1] - api.times[0] >= 0.2


def test_it_crawls_inside_a_running_event_loop(tmp_path):
    async def notebook_cell():
        return [qb.crawl(using(api, tmp_path), SITE, limit=limit).threads for limit in (1, 2)]

    with StackExchange(ROWS) as api:
        assert asyncio.run(notebook_cell()) == [1, 2]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"questions": []}, "layout"),
        ({"items": [{"id": 1}]}, "layout"),
        ("<html>", "layout"),
        ({"items": []}, "No thread"),
        ((500, {}, ""), "cannot be reached"),
    ],
)
def test_a_changed_or_dead_api_is_never_an_empty_success(tmp_path, reply, message):
    with Site({"/questions": reply}) as api, pytest.raises(qb.QbuildError, match=message):
        qb.crawl(using(api, tmp_path), SITE)


@needs_data
def test_recorded_replies(tmp_path):
    def recorded(name):
        return json.loads((DATA / "recordings" / "stackexchange" / f"{name}.json").read_text()) | {
            "has_more": False
        }

    question = recorded("question_with_body_2022")
    question["items"][0]["owner"] = {"user_id": 22656}
    answers = recorded("user_answers_2021")
    titles = [
        {"question_id": each["question_id"], "title": f"T{at}"}
        for at, each in enumerate(answers["items"])
    ]

    class Recorded(Site):
        def answer(self, path, query, fault):
            if path == "/questions":
                return recorded("questions_tagged_2016")
            return self.pages.get(path) or (
                {"items": titles} if ";" in path else recorded("missing_post_2022")
            )

    pages = {
        "/questions/57496168": question,
        "/users/22656/questions": recorded("user_questions_2021"),
        "/users/22656/answers": answers,
    }
    with Recorded(pages) as api:
        qb.crawl(workspace := using(api, tmp_path), "stackoverflow.com/q/57496168")
    [thread] = stored_threads(workspace)
    assert thread.posts[0].text.startswith(
        'Use "where" and "limit" to child in @foreach\n\nI want to display'
    )
    assert [len(topic.questions) for topic in thread.topics] == [10] * 4
    assert (len(thread.posts[0].author.asked), len(thread.posts[0].author.answered)) == (10, 10)


@needs_data
@pytest.mark.parametrize(
    "name", ["question_by_id_2016", "answer_by_id_2016", "questions_nested_answers_backoff.edited"]
)
def test_recordings_without_bodies_are_reported_as_another_layout(tmp_path, name):
    reply = json.loads((DATA / "recordings" / "stackexchange" / f"{name}.json").read_text()) | {
        "has_more": False
    }
    with Site({"/questions": reply}) as api, pytest.raises(qb.QbuildError, match="layout"):
        qb.crawl(using(api, tmp_path), SITE)
