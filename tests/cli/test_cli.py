import json
import subprocess
import sys
from pathlib import Path

import pytest

import quorael_builder as qb
from tests.support.namesakes import namesakes
from tests.support.shared import QBUILD
from tests.support.threads import THREADS, write_rows


def without(libraries, *arguments, cwd):
    """Run qbuild where some libraries cannot be imported."""
    code = f"""
import sys
sys.modules |= dict.fromkeys({libraries!r})
from quorael_builder.cli import main
main()"""
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], cwd=cwd, capture_output=True, text=True
    )


TORCH = ["torch", "transformers", "stanza"]
STORE = ["scrapy", "stanza", "sqlalchemy", "alembic", "label_studio_sdk"]


def test_help_needs_no_heavy_library(tmp_path):
    assert "crawl" in without(TORCH + STORE, "--help", cwd=tmp_path).stdout


def test_training_needs_no_crawler_store_or_workspace(tmp_path, tiny):
    qb.write_dataset(namesakes("users", 10), tmp_path / "d")
    for command in (
        ["train", "d", "--out", "m", "--preset", "light", "--encoder", tiny["bert"], "--epochs", 1],
        ["evaluate", "d", "--model", "m"],
        ["link", "d", "--model", "m"],
    ):
        result = without(STORE, *command, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d", "m"]
    refusal = without(STORE, "crawl", "x.com", cwd=tmp_path).stderr
    assert "pip install 'quorael-builder[crawl]'" in refusal


def test_crawling_and_reviewing_need_no_torch(crawled, label_studio, tmp_path):
    for command in (
        ["crawl", tmp_path / "forum.jsonl"],
        ["prefill", "--detector", "dictionary"],
        ["review", "push"],
        ["export", "d", "--labels", "prefill"],
    ):
        result = without(TORCH, *command, cwd=crawled.path)
        assert result.returncode == 0, result.stderr
    assert (
        "pip install 'quorael-builder[train]'"
        in without(TORCH, "train", "d", "--out", "m", cwd=crawled.path).stderr
    )


def test_each_stage_names_the_one_it_needs_and_the_next(cli, kb_file):
    def error(*arguments):
        result = cli(*arguments)
        assert (result.code, result.err.count("\n")) == (1, 1)
        return result.err

    assert cli("status").out.endswith("Next: qbuild crawl SOURCE\n")
    assert all(
        "qbuild crawl" in error(*command)
        for command in (["prefill"], ["export", "d"], ["review", "push"], ["report"])
    )
    assert "qbuild kb build" in error("kb", "lookup", "x")
    assert "qbuild export" in error("train", "d", "--out", "m")
    assert "does not exist" in error("crawl", "missing.7z")
    assert list(Path().iterdir()) == []

    assert "Next: qbuild kb build" in cli("crawl", write_rows(Path("forum.jsonl"), THREADS)).out
    assert "qbuild kb build" in error("prefill")
    assert "qbuild prefill" in error("review", "push")
    Path("kb.db").write_bytes(kb_file.read_bytes())
    assert (
        cli("status", "--json").json.items()
        >= {
            "threads": 3,
            "answers": 2,
            "topics": 2,
            "users": 3,
            "mentions": 1,
            "next_step": "qbuild pretrain --out first-model",
        }.items()
    )
    assert "review serve" in cli("prefill", "--detector", "dictionary").out
    assert "qbuild review serve" in error("review", "push")
    assert "qbuild review pull" in error("export", "d")
    assert cli("kb", "lookup", "Linux", "--json").json["candidates"] == [
        {"entity": "Linux", "prior": 1.0, "links": 2, "scores": {"name": 1.0, "words": 1.0}}
    ]
    assert "testwiki" in cli("kb", "info").out
    findings = {each["check"]: each["ok"] for each in cli("doctor", "--json").json["findings"]}
    assert (findings["knowledge base"], findings["Label Studio"]) == (True, False)


def test_a_dataset_is_checked_before_training(cli):
    dataset = namesakes("users", 4)
    dataset.threads[2].posts[0].mentions[0].end = 999
    qb.write_dataset(dataset, "d")
    assert "threads.jsonl, line 3" in cli("train", "d", "--out", "m").err
    for thread in dataset.threads:
        thread.posts[0].mentions = []
    qb.write_dataset(dataset, "d")
    assert "no labels" in cli("train", "d", "--out", "m").err
    assert "no mentions to score" in cli("evaluate", "d", "--model", "prior").err
    Path("d/manifest.json").write_text('{"format": "qbuild-dataset", "version": 2}')
    assert "newer qbuild" in cli("evaluate", "d", "--model", "prior").err


def test_a_model_links_new_text_to_entities_that_it_never_saw(cli, tiny):
    qb.write_dataset(namesakes("answers"), "d")
    cli("train", "d", "--out", "m", "--preset", "light", "--encoder", tiny["bert"], "--epochs", 4)
    Path("new.csv").write_text(
        "title,description\nIvor (athlete),ball match league\nIvor (chemist),acid salt metal\n"
    )
    cli("kb", "import", "new.csv")
    posts = [
        {"id": "q", "kind": "question", "text": "Who is Ivor then"},
        {"id": "a", "kind": "answer", "text": "salt metal acid"},
    ]
    Path("thread.json").write_text(json.dumps({"id": "t", "posts": posts}))
    [link] = cli("link", "thread.json", "--model", "m", "--detector", "dictionary", "--json").json[
        "links"
    ]
    assert (link["text"], link["entity"], link["auxiliary"]["answers"]) == (
        "Ivor",
        "Ivor (chemist)",
        ["salt metal acid"],
    )
    links = cli(
        "link", "😀 Ivor or Nobody?", "--span", "2:6", "--span", "10:16", "--model", "m", "--json"
    ).json["links"]
    assert [(each["text"], [c["via"] for c in each["candidates"]]) for each in links] == [
        ("Ivor", ["name"] * 2),
        ("Nobody", ["meaning"] * 2),
    ]
    assert "offsets do not fit" in cli("link", "Ivor", "--span", "2:60", "--model", "m").err


def test_users_text_cannot_steer_a_terminal_or_a_spreadsheet(cli):
    rows = [{"thread": 1, "title": "Widget?", "author": "=cmd()"}]
    cli("crawl", write_rows(Path("t.jsonl"), rows))
    cli(
        "kb",
        "import",
        write_rows(Path("e.jsonl"), [{"title": "Widget", "description": "\x1b[2J [red]x"}]),
    )
    assert "\ufffd[2J [red]x" in cli("kb", "lookup", "Widget").out
    cli("prefill", "--detector", "dictionary")
    cli("export", "d", "--labels", "prefill", "--real-ids")
    assert ",'=cmd()," in Path("d/attribution.csv").read_text()
    Path("README.md").write_text("Mine")
    assert "would overwrite" in cli("export", ".", "--labels", "prefill").err


@pytest.mark.parametrize(
    ("typed", "offered"), [("qbuild re", ["report", "review"]), ("qbuild kb lo", ["lookup"])]
)
def test_shell_completion(typed, offered):
    environment = {
        "_QBUILD_COMPLETE": "complete_bash",
        "COMP_WORDS": typed,
        "COMP_CWORD": str(typed.count(" ")),
    }
    assert (
        subprocess.run(QBUILD, env=environment, capture_output=True, text=True).stdout.split()
        == offered
    )
