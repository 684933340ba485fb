import json
import random

import pytest

import quorael_builder as qb
from tests.support.shared import DATA, needs_data, run_until
from tests.support.sites import Discourse, Site
from tests.support.threads import stored_threads


@pytest.mark.parametrize("tag_objects", [True, False])
@pytest.mark.slow
def test_a_forum_under_a_subfolder(workspace, tag_objects):
    with Discourse(tag_objects=tag_objects) as forum:
        stored = qb.crawl(workspace, f"{forum.url}/forum")
        again = qb.crawl(workspace, f"{forum.url}/forum/", source="discourse")
    long, *_, untagged = stored_threads(workspace)
    assert [post.text for post in long.posts[:2]] == ["Thread 1\n\nPost 1 of 1", "Post 2 of 1"]
    assert (len(long.posts), long.posts[-1].text) == (44, "Post 45 of 1")
    assert [(t.name, len(t.questions)) for t in long.topics + untagged.topics] == [
        ("setup", 6),
        ("Help", 7),
    ]
    asker, helper, hidden = (post.author for post in long.posts[:3])
    assert (len(asker.asked), len(helper.answered)) == (7, 7)
    assert (hidden.asked, sorted(hidden.answered)) == ([], ["Thread 2", "Thread 3"])
    assert stored.skipped == {"notices, and hidden or deleted posts": 1, "hidden profiles": 1}
    assert (again.threads, again.requests) == (8, 5)


@pytest.mark.parametrize(
    ("route", "count"),
    [("/tag/setup/7", 7), ("/c/help/3", 8), ("/t/thread-2/2/1", 1), ("/t/2/1", 1)],
)
@pytest.mark.slow
def test_a_tag_a_category_or_one_thread(workspace, route, count):
    with Discourse() as forum:
        assert qb.crawl(workspace, f"{forum.url}/forum{route}").threads == count


@pytest.mark.slow
def test_faults_and_kills_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("QBUILD_CRAWL_TIMEOUT", "1")
    clean, shaken, rng = (
        qb.Workspace(tmp_path / "clean"),
        qb.Workspace(tmp_path / "shaken"),
        random.Random(0),
    )
    with Discourse() as forum:
        qb.crawl(clean, url := f"{forum.url}/forum")
        forum.flaky = True
        for _ in range(3):
            target = len(forum.requests) + rng.randrange(7, 12)
            assert run_until(
                ["-w", shaken.path, "crawl", url], lambda at=target: len(forum.requests) >= at
            )
        qb.crawl(shaken, url)
    assert stored_threads(shaken) == stored_threads(clean)


@needs_data
def test_recorded_replies(workspace):
    def recorded(name):
        return json.loads((DATA / "recordings" / "discourse" / f"{name}.edited.json").read_text())

    long, short, more = (
        recorded("topic_20_of_22"),
        recorded("topic_4_posts"),
        recorded("topic_posts"),
    )
    pages = {
        "/latest.json": recorded("latest"),
        "/t/1148.json": long,
        "/t/1149.json": short,
        "/t/1148/posts.json": more,
        "/user_actions.json": recorded("user_actions"),
        "/c/a/1.json": recorded("latest_more_url"),
        "/c/b/2.json": recorded("topics_created_by"),
    }
    with Site(pages) as forum:
        stored = qb.crawl(workspace, forum.url, f"{forum.url}/c/a/1", f"{forum.url}/c/b/2")
    threads = stored_threads(workspace)
    assert [len(thread.posts) for thread in threads] == [20 + len(more["post_stream"]["posts"]), 4]
    assert threads[1].posts[0].text.startswith(short["title"])
    assert "Test Topic" in threads[0].posts[0].author.asked
    assert list(stored.skipped) == ["pages that gave HTTP 404"]
    assert (
        sum(
            "posts.json" in request and request.count("post_ids") == 2 for request in forum.requests
        )
        == 1
    )
