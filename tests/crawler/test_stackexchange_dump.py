import py7zr
import pytest

import quorael_builder as qb
from tests.support.shared import DATA, needs_data
from tests.support.sites import generated_rows, posts_xml
from tests.support.threads import stored_rows, stored_threads

ROWS = generated_rows(40)


def dump(tmp_path, content, name="Posts.xml"):
    folder = tmp_path / "demo.stackexchange.com"
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(
        content if isinstance(content, bytes) else content.encode("utf-8-sig")
    )
    return folder


@needs_data
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("beer.stackexchange.com.7z", (1029, 2277, 153)),
        ("ai.stackexchange.com", (604, 1004, 158)),
        ("atheism.stackexchange.com", (425, 2635, 220)),
    ],
)
@pytest.mark.slow
def test_real_dumps_give_their_counts_twice(workspace, name, counts):
    qb.crawl(workspace, DATA / "stackexchange" / name)
    first = qb.status(workspace)
    assert (first.threads, first.answers, first.topics) == counts
    assert qb.crawl(workspace, DATA / "stackexchange" / name).new == {}
    assert qb.status(workspace) == first


def test_every_form_of_a_dump_gives_the_same_threads(tmp_path):
    piped = [
        row | {"Tags": "|" + row["Tags"][1:-1].replace("><", "|") + "|"} if "Tags" in row else row
        for row in ROWS
    ]
    forms = [posts_xml(ROWS), posts_xml(piped, "utf-16").encode("utf-16"), posts_xml(ROWS[::-1])]
    results = []
    for at, content in enumerate(forms):
        qb.crawl(workspace := qb.Workspace(tmp_path / f"w{at}"), dump(tmp_path, content))
        results.append(stored_threads(workspace))
    assert len(results[0]) == 40
    assert results[0] == results[1] == results[2]


def test_archives_split_by_table_are_read_and_not_unpacked(workspace, tmp_path):
    tables = {
        "Posts": posts_xml(ROWS),
        "Users": '<users><row Id="1" DisplayName="First" /></users>',
    }
    for table, content in tables.items():
        with py7zr.SevenZipFile(tmp_path / f"demo.com-{table}.7z", "w") as archive:
            archive.writestr(content, f"inner/{table}.xml")
    assert qb.crawl(workspace, *tmp_path.glob("*.7z")).threads == 40
    assert {
        p.user.name for t in stored_rows(workspace) for p in t.posts if p.user_id == "demo.com/1"
    } == {"First"}
    assert not list(tmp_path.rglob("*.xml"))


def test_histories_come_from_the_whole_dump_and_leave_out_the_thread_itself(workspace, tmp_path):
    qb.crawl(workspace, dump(tmp_path, posts_xml(ROWS)), tags="T1", limit=2)
    for thread in stored_threads(workspace):
        title = thread.posts[0].text.partition("\n")[0]
        questions = next(topic.questions for topic in thread.topics if topic.name == "t1")
        assert len(questions) == 10
        assert title not in questions + [
            q for post in thread.posts for q in post.author.asked + post.author.answered
        ]
    assert qb.status(workspace).threads == 2


def test_filters_and_the_seeded_sample(tmp_path):
    def crawl(name, **filters):
        qb.crawl(
            workspace := qb.Workspace(tmp_path / name), dump(tmp_path, posts_xml(ROWS)), **filters
        )
        return stored_rows(workspace)

    for thread in crawl("a", min_score=2, min_answers=3, since="2020-09-15", until="2020-09-18"):
        assert int(ROWS[int(thread.id.rpartition("/")[2]) - 1]["Score"]) >= 2
        assert len(thread.posts) > 3
        assert 15 <= thread.posts[0].created_at.day <= 18
    samples = [
        [t.id for t in crawl(name, sample=0.5, seed=seed)]
        for name, seed in (("b", 1), ("c", 1), ("d", 2))
    ]
    assert samples[0] == samples[1] != samples[2]


def test_bad_rows_and_watermarks_are_counted(workspace, tmp_path):
    watermark = ROWS[0] | {"Id": "1000000001", "OwnerUserId": "-1"}
    content = posts_xml([*ROWS, watermark, ROWS[0] | {"Id": "x"}]).replace(
        "<posts>", '<posts><row Id="&#1;" Body="<" />'
    )
    stored = qb.crawl(workspace, dump(tmp_path, content))
    assert (stored.threads, sorted(stored.skipped.values())) == (40, [1, 1, 1])


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "Posts.xml", "no rows"),
        (b"", "Posts.xml", "is empty"),
        (posts_xml(ROWS)[:3000], "Posts.xml", "cut short"),
        ('<users><row Id="1" /></users>', "Posts.xml", "does not begin with <posts>"),
        ('<!DOCTYPE p [<!ENTITY a "aaa">]><posts><row Id="&a;" /></posts>', "Posts.xml", "DOCTYPE"),
        (b"7z\xbc\xaf\x27\x1c and then nothing", "a.7z", "cut short"),
        (b"%PDF", "a.pdf", "no kind of source"),
    ],
    ids=range(7),
)
def test_bad_files_are_refused_and_nothing_is_stored(workspace, tmp_path, content, name, message):
    with pytest.raises(qb.QbuildError, match=message):
        qb.crawl(workspace, dump(tmp_path, content, name) / name)
    assert qb.status(workspace).threads == 0
