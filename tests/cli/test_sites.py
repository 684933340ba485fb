"""Downloads find their site by their contents, and a site can be renamed and removed."""

import pytest

import quorael_builder as qb
from quorael_builder.api.corpus import remove_site, rename_site
from tests.support import databases
from tests.support.reviews import open_tasks, review_in_place, submit
from tests.support.sites import generated_rows, posts_xml
from tests.support.studio import corrected
from tests.support.threads import THREADS, labelled, stored_rows, stored_threads, write_rows

workspace, on_sqlite = databases.workspace, databases.on_sqlite


SPRING = [
    {"thread": 1, "title": "Gate sticks", "text": "Since the frost.", "author": "wren"},
    {"thread": 1, "text": "Plane the edge.", "author": "moss"},
    {"thread": 2, "title": "Shed leans", "text": "To the east.", "author": "moss"},
]
AUTUMN = [
    {"thread": 1, "title": "Hose splits", "text": "At the tap.", "author": "fern"},
    {"thread": 2, "title": "Rake bends", "text": "In the clay.", "author": "wren"},
]


def crawl(workspace, rows, name="desk", **options):
    return qb.crawl(workspace, write_rows(workspace.path / f"{name}.jsonl", rows), **options)


def texts(workspace):
    return {
        thread.id: [post.text.partition("\n")[0] for post in thread.posts]
        for thread in stored_threads(workspace)
    }


def exported(workspace, **options):
    qb.export(workspace, workspace.path / "out", **options)
    return qb.read_dataset(workspace.path / "out")


def test_one_file_name_is_two_sites_if_the_threads_differ(workspace):
    for rows in (SPRING, AUTUMN, SPRING, AUTUMN):
        crawl(workspace, rows)
    assert texts(workspace) == {
        "desk/1": ["Gate sticks", "Plane the edge."],
        "desk/2": ["Shed leans"],
        "desk~2/1": ["Hose splits"],
        "desk~2/2": ["Rake bends"],
    }
    with pytest.raises(qb.QbuildError, match="other threads than the site 'desk'"):
        crawl(workspace, AUTUMN, site="desk")
    assert crawl(workspace, AUTUMN, site="desk", refresh=True).new == {"revisions": 2}


@on_sqlite
def test_a_later_download_edits_and_deletes_under_any_name(workspace):
    crawl(workspace, SPRING)
    later = crawl(workspace, [SPRING[0] | {"title": "Gate jams"}])
    assert later.skipped == {"stored posts that their source no longer has": 1}
    crawl(workspace, [SPRING[2], AUTUMN[0] | {"thread": 3}], "desk (1)")
    assert texts(workspace) == {
        "desk/1": ["Gate jams"],
        "desk/2": ["Shed leans"],
        "desk/3": ["Hose splits"],
    }


@on_sqlite
def test_a_forgotten_name_does_not_come_back_unasked(workspace):
    crawl(workspace, SPRING)
    qb.forget(workspace, "wren")
    fresh = [{"thread": 9, "title": "Mower coughs", "author": "wren"}]
    crawl(workspace, SPRING + fresh, "june")
    crawl(workspace, AUTUMN)
    with pytest.raises(qb.QbuildError, match="forgotten in the site 'desk'"):
        crawl(workspace, fresh, "july")
    assert not {"Gate sticks", "Rake bends", "Mower coughs"} & {
        text for posts in texts(workspace).values() for text in posts
    }
    assert crawl(workspace, fresh, "july", site="another").new["posts"] == 1


@on_sqlite
def test_an_email_address_is_forgotten_on_every_site(workspace):
    def rows(title):
        own = {"thread": 1, "title": title, "author": "wren@example.org"}
        return [own, {"thread": 2, "title": f"Re: {title}", "author": "moss"}]

    crawl(workspace, rows("Gate"), "north")
    crawl(workspace, rows("Shed"), "south")
    assert qb.forget(workspace, "wren@example.org").posts == 2
    crawl(workspace, rows("Hose"), site="west")
    assert list(texts(workspace)) == ["north/2", "south/2", "west/2"]


@on_sqlite
def test_a_dump_without_a_host_gets_no_address_and_is_stored_once(workspace, tmp_path):
    (folder := tmp_path / "dump").mkdir()
    (folder / "Posts.xml").write_text(posts_xml(generated_rows(5)))
    (folder / "Comments.xml").write_text('<comments><row Id="1" /><row Id="2" /></comments>')
    assert qb.crawl(workspace, folder).skipped == {"comments": 2}
    posts = [post for thread in stored_rows(workspace) for post in thread.posts]
    assert {url for post in posts for url in (post.url, post.user.url)} == {None}
    with pytest.raises(qb.QbuildError, match=r"qbuild site rename dump boats\.example"):
        qb.crawl(workspace, folder, site="boats.example")
    rename_site(workspace, "dump", "boats.example")
    (folder / "Comments.xml").write_text("<comments></comments>")
    again = qb.crawl(workspace, folder)
    assert (again.new, again.skipped) == ({}, {})
    assert stored_rows(workspace)[0].posts[0].url == "https://boats.example/q/1"


@pytest.mark.slow
def test_a_renamed_site_keeps_its_labels_tasks_and_forgotten_people(crawled):
    qb.forget(crawled, "c")
    qb.prefill(crawled, detector="dictionary")
    review_in_place(crawled, "one", limit=2)
    waiting = [built.task for built in open_tasks(crawled)]
    before = repr(exported(crawled, real_ids=True).threads)
    assert rename_site(crawled, "forum", "board").threads == 3
    assert repr(exported(crawled, real_ids=True).threads) == before.replace("forum/", "board/")
    assert submit(crawled, "one", [(task, corrected(task)) for task in waiting]).reviews == 1
    assert crawl(crawled, THREADS, "forum").new == {}
    crawl(crawled, [THREADS[0], *(row | {"text": "Other."} for row in THREADS[2:])], site="forum")
    assert texts(crawled)["forum/1"] == ["Is Python hard?"]
    with pytest.raises(qb.QbuildError, match="a site 'forum' already"):
        rename_site(crawled, "board", "forum")


def test_removing_a_site_leaves_the_others_and_asks_about_reviews(crawled):
    crawl(crawled, [{"thread": 1, "title": "Linux on a kettle?"}])
    qb.prefill(crawled, detector="dictionary")
    review_in_place(crawled, "one")
    with pytest.raises(qb.QbuildError, match="Its sites are: desk, forum"):
        remove_site(crawled, "foru")
    with pytest.raises(qb.QbuildError, match=r"3 reviews.*--yes"):
        remove_site(crawled, "forum")
    assert remove_site(crawled, "forum", yes=True).threads == 3
    assert (qb.status(crawled).sites, qb.status(crawled).users) == ({"desk": 1}, 0)
    assert labelled(exported(crawled)) == [("Linux", "Linux")]
