"""A command replaces only what qbuild made for that purpose, and `forget` forgets."""

import stat
import subprocess
import sys
from pathlib import Path

import pytest

import quorael_builder as qb
from db.datasets.splits import split_of
from tests.support.namesakes import namesakes
from tests.support.sites import posts_xml
from tests.support.threads import WIKI, stored_threads, write_rows

LINK = f'<a href="{WIKI}/Tolby">Tolby</a>'


def snapshot(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def holds(folder, words):
    return any(words.encode() in content for content in snapshot(folder).values())


@pytest.mark.parametrize(
    ("mine", "command"),
    [
        ("out/README.md", "train data --out out"),
        ("out/encoder/notes.txt", "train data --out out"),
        ("out/threads.jsonl", "export out --labels author-link"),
        ("out/attribution.csv", "export out --labels author-link"),
        ("out/entities.jsonl.gz", "convert data out"),
        ("out/train.jsonl", "convert data out --format zelda"),
        ("out/entities.jsonl", "convert data out --format blink"),
        ("out.conll", "convert data out.csv --format deep-ed"),
        ("out.jsonl", "convert data out.jsonl --format kilt"),
        ("out.jsonl", "link data --model prior --out out.jsonl"),
        ("out/errors.jsonl", "evaluate data --model prior --out out"),
        ("out/tables.md", "experiment data --out out"),
        ("out.html", "report data --out out.html"),
    ],
)
def test_a_users_file_in_the_way_stops_the_command_and_nothing_changes(cli, mine, command):
    qb.write_dataset(namesakes("users", 10), "data")
    Path(mine).parent.mkdir(parents=True, exist_ok=True)
    Path(mine).write_text('{"id":"mine"}\n')
    before = snapshot()
    result = cli(*command.split())
    assert (result.code, snapshot()) == (1, before)
    assert "would overwrite" in result.err and Path(mine).parts[0] in result.err


@pytest.mark.parametrize(
    "command",
    [
        "convert data out",
        "convert data out --format blink",
        "convert data out.csv --format deep-ed",
        "link data --model prior --out out.jsonl",
        "evaluate data --model prior --out out",
        "report data",
    ],
)
def test_a_command_replaces_its_own_output(cli, command):
    qb.write_dataset(namesakes("users", 10), "data")
    assert cli(*command.split()).code == 0
    before = snapshot()
    assert (cli(*command.split()).code, snapshot()) == (0, before)


def test_a_finished_model_is_done_or_takes_overwrite_and_is_readable_by_others(cli, tiny):
    qb.write_dataset(namesakes("users", 10), "data")
    command = [
        "train",
        "data",
        "--out",
        "m",
        "--preset",
        "light",
        "--encoder",
        tiny["bert"],
        "--epochs",
        1,
    ]
    cli(*command)
    Path("m/notes.txt").write_text("mine")
    before = snapshot("m")
    assert "training is done" in cli(*command).err
    assert "--overwrite" in cli(*command, "--seed", 1).err
    assert snapshot("m") == before
    assert cli(*command, "--seed", 1, "--overwrite").code == 0
    assert snapshot("m") != before and Path("m/notes.txt").read_text() == "mine"
    assert len({stat.S_IMODE(path.stat().st_mode) for path in snapshot("m")}) == 1


def test_what_a_killed_writer_left_is_cleared_away(tmp_path):
    code = (
        "import os, pathlib, sys; from db.io.files import staging\n"
        "with staging(pathlib.Path(sys.argv[1])): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    assert len(list(tmp_path.iterdir())) == 1
    qb.write_dataset(namesakes("users", 2), tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "entities.jsonl",
        "manifest.json",
        "threads.jsonl",
    ]


def test_a_damaged_cache_and_an_encoder_without_a_tokenizer(cli, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("QBUILD_CACHE", str(tmp_path / "cache"))
    qb.write_dataset(namesakes("users", 10), "data")
    qb.train("data", "m", preset="light", encoder=tiny["bert"], epochs=1)
    before = cli("evaluate", "data", "--model", "m", "--json").json
    next((tmp_path / "cache" / "vectors").iterdir()).write_bytes(b"damaged" * 100)
    again = cli("evaluate", "data", "--model", "m", "--json")
    assert again.json["accuracy"] == before["accuracy"] and "cache of vectors" in again.err
    for path in Path("m/encoder").glob("tokenizer*"):
        path.unlink()
    assert "tokenizer" in cli("train", "data", "--out", "n", "--encoder", "m/encoder").err


def write_dump(rows):
    common = {"CreationDate": "2020-01-01T00:00:00", "Body": f"<p>{LINK}</p>", "Score": "0"}
    question = {"PostTypeId": "1", "Tags": "<boats>"}
    Path("dump").mkdir(exist_ok=True)
    rows = [common | (question if "Title" in row else {"PostTypeId": "2"}) | row for row in rows]
    Path("dump/Posts.xml").write_text(posts_xml(rows))


@pytest.mark.parametrize("who", [{"OwnerUserId": "8"}, {"OwnerDisplayName": "Edda Marl"}])
@pytest.mark.parametrize("score", ["0", "1"])
@pytest.mark.slow
def test_forget_reaches_askers_without_an_account_or_a_stored_post(cli, who, score):
    write_dump(
        [
            {"Id": "1", "Title": "Where to row?", "Score": "1", "OwnerUserId": "1"},
            {"Id": "2", "Title": "My green punt", "Score": score, **who},
            {"Id": "3", "ParentId": "2", "OwnerUserId": "1"},
        ]
    )
    crawl, export = (
        ["crawl", "dump", "--min-score", 1],
        ["export", "out", "--labels", "author-link"],
    )
    cli(*crawl), cli(*export)
    assert holds("out", "green punt")
    assert cli("forget", *who.values(), "--json").json["out_of_reach"] == [
        str(Path("out").resolve())
    ]
    cli(*crawl, "--refresh"), cli(*export)
    assert holds("out", "Where to row?") and not holds("out", "green punt")


def test_forget_reaches_imported_lists_and_stale_split_files(cli):
    dataset = namesakes("users", 10)
    dataset.threads.pop()
    theirs = dataset.threads[-1].posts
    theirs[0].text += " in yellow sails"
    theirs.pop()
    dataset.threads[0].topics[0].questions.append(theirs[0].text)
    qb.write_dataset(dataset, "data")
    cli("import", "data")
    exports = [
        ["export", name, "--format", name, "--labels", "imported"] for name in ("zelda", "qbuild")
    ]
    for forgotten in (False, True):
        assert [cli(*each).code for each in exports] == [0, 0]
        assert [holds(each[1], "yellow sails") for each in exports] == [not forgotten] * 2
        cli("forget", theirs[0].author.id)
    assert not Path("zelda/test.jsonl").exists()


def test_posts_deleted_at_the_source_leave_later_exports_and_can_return(cli):
    rows = [
        {"Id": "1", "Title": "Stays"},
        {"Id": "2", "ParentId": "1", "Body": f"Regretted {LINK}"},
        {"Id": "3", "Title": "Withdrawn"},
    ]
    deleted = [rows[0], rows[2] | {"DeletionDate": "2021-01-01T00:00:00"}]
    for version, is_there in ((rows, True), (deleted, False), (rows, True)):
        write_dump(version)
        cli("crawl", "dump")
        assert cli("export", "out", "--labels", "author-link").code == 0
        assert [holds("out", each) for each in ("Stays", "Regretted", "Withdrawn")] == [
            True,
            is_there,
            is_there,
        ]


def test_a_thread_edited_into_a_copy_of_another_split_does_not_leak(cli):
    ids = [
        next(n for n in range(99) if split_of(f"forum/{n}") == each) for each in ("train", "test")
    ]
    for texts in (
        ["one two three four five", "six seven eight nine ten"],
        ["one two three four five"] * 2,
    ):
        rows = [
            {"thread": n, "id": 1, "html": f"{text} {LINK}"}
            for n, text in zip(ids, texts, strict=True)
        ]
        cli("crawl", write_rows(Path("forum.jsonl"), rows), "--site", "forum", "--refresh")
        result = cli("export", "out", "--labels", "author-link", "--json")
    assert result.json["splits"]["train"] == 2 and "nearly copy" in result.err
    assert qb.check("out") == []


def test_files_that_share_the_start_of_their_names_stay_apart(cli):
    for year in (2023, 2024):
        Path(str(year)).mkdir()
        for name in (f"forum.{year}.csv", f"{year}/posts.csv"):
            Path(name).write_text(f"thread,title\n1,Asked in {year}\n")
    cli("crawl", "forum.2023.csv", "forum.2024.csv")
    assert [thread.id for thread in stored_threads(qb.Workspace())] == [
        "forum.2023/1",
        "forum.2024/1",
    ]
    assert cli("-w", "new", "crawl", "2023/posts.csv", "2024/posts.csv").code == 0
    assert qb.status(qb.Workspace("new")).sites == {"posts": 1, "posts~2": 1}
    cli("-w", "older", "crawl", "forum.2023.csv", "--site", "forum")
    assert cli("-w", "older", "crawl", "forum.2023.csv", "--json").json["new"] == {}
