"""qbuild knows its outputs by their marks, and what each was made from."""

import shutil
from pathlib import Path

import pytest

import quorael_builder as qb
from db.io.outputs import MARKS_FOLDER, own_file
from linker.encoders.vectors import VectorCache, clear_vectors
from tests.support.namesakes import namesakes
from tests.support.threads import WIKI, write_rows


@pytest.mark.parametrize(
    ("output", "command"),
    [
        ("out.jsonl", "link data --model prior --out out.jsonl"),
        ("out/errors.jsonl", "evaluate data --model prior --split all --out out"),
        ("out/threads.jsonl", "convert data out"),
        ("out/README.md", "convert data out --format zelda"),
        ("report.html", "report data"),
    ],
)
def test_an_output_that_was_edited_is_not_replaced(cli, output, command):
    qb.write_dataset(namesakes("users", 10), "data")
    assert cli(*command.split()).code == 0
    Path(output).write_text(edited := Path(output).read_text() + "A note of mine.\n")
    refused = cli(*command.split())
    assert (refused.code, Path(output).read_text()) == (1, edited)
    assert output in refused.err and "move it away" in refused.err


def test_a_mark_is_for_one_purpose_and_moves_with_its_folder(cli):
    qb.write_dataset(namesakes("users", 10), "data")
    cli("link", "data", "--model", "prior", "--out", "first/links")
    Path("first").rename("second")
    assert cli("report", "data", "--out", "second/links").code == 1
    assert cli("link", "data", "--model", "prior", "--out", "second/links").code == 0


@pytest.mark.parametrize("form", ["qbuild", "zelda"])
def test_a_copy_without_its_marks_may_have_been_edited_and_is_not_replaced(cli, form):
    qb.write_dataset(namesakes("users", 10), "data")
    qb.convert("data", "out", format=form)
    shutil.rmtree(Path("out", MARKS_FOLDER))
    edited = max(Path("out").glob("t*.jsonl"))
    edited.write_text(shorter := edited.read_text().partition("\n")[2])
    assert "move it away" in cli("convert", "data", "out", "--format", form).err
    assert edited.read_text() == shorter


def visible(folder):
    return " ".join(sorted(path.name for path in Path(folder).iterdir() if path.is_file()))


def test_another_format_takes_the_place_of_the_old_but_not_of_the_users_files(cli, crawled):
    export = ["-w", crawled.path, "export", "--labels", "author-link", "--format"]
    cli(*export, "qbuild", "out")
    cli(*export, "nif", "out/data.ttl")
    Path("out/notes.txt").write_text("mine")
    Path("out/entities.jsonl").write_text("edited")
    done = cli(*export, "aida", "out")
    assert "still holds data.ttl, entities.jsonl" in done.err
    assert not {"threads.jsonl", "manifest.json"} & set(visible("out").split())
    assert Path("out/notes.txt").exists() and list(Path("out").glob("*.tsv"))


def test_a_conversion_removes_none_of_its_source(cli):
    qb.write_dataset(namesakes("users", 20), "data")
    qb.convert("data", "out", format="nif")
    before = set(Path("out").glob("*.ttl"))
    qb.convert("out/train.ttl", "out", format="zelda")
    assert set(Path("out").glob("*.ttl")) == before and len(before) > 1


@pytest.mark.parametrize("command", ["forget forum/b", "site remove forum"])
def test_removed_posts_leave_no_vector_in_the_cache(cli, crawled, monkeypatch, tmp_path, command):
    monkeypatch.setenv("QBUILD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("quorael_builder.api.corpus.clear_vectors", clear_vectors)
    (cache := VectorCache("encoder")).put({b"key": b"their vector"})
    assert cache.get([b"key"]) and cli("-w", crawled.path, *command.split()).code == 0
    assert not cache.get([b"key"]) and not list(tmp_path.glob("cache/**/*.db*"))


def test_a_command_killed_between_the_mark_and_the_file_can_be_run_again(tmp_path, monkeypatch):
    out, replace = tmp_path / "out.txt", Path.replace

    def write(text):
        with own_file(out, "a test") as scratch:
            scratch.write_text(text)

    def die_at_the_file(source, target):
        if target == out:
            raise KeyboardInterrupt
        return replace(source, target)

    write("first")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", die_at_the_file)
        write("second")
    assert out.read_text() == "first"
    write("third")
    assert out.read_text() == "third"


def test_forget_names_all_that_was_made_from_the_corpus_and_nothing_else(cli, kb_file, tiny):
    link = f'<a href="{WIKI}/Python_(programming_language)">Python</a>'
    rows = [
        {"thread": n, "html": f"{link} word{n} thing{n} stuff{n}", "author": f"user{n}"}
        for n in range(30)
    ]
    shutil.copy(kb_file, "kb.db")
    qb.write_dataset(namesakes("users", 10), "unrelated")
    light = f"--preset light --encoder {tiny['bert']} --epochs 1"
    cli("crawl", write_rows(Path("forum.jsonl"), rows))
    for command in (
        "export first --labels author-link",
        "convert first second",
        "convert second copy.ttl --format nif",
        "evaluate second --model prior --split all --out scores",
        "report scores --out scores.html",
        "link first/threads.jsonl --model prior --out links.jsonl",
        "link forum.jsonl --model prior --detector dictionary --out raw.jsonl",
        f"train first --out model {light}",
        f"experiment first --out study --study aux --folds 2 {light}",
        "report",
        "convert unrelated other",
    ):
        done = cli(*command.split())
        assert done.code == 0, done.err
    shutil.rmtree("second")
    named = cli("forget", "forum/user3", "--json").json["out_of_reach"]
    assert " ".join(Path(path).name for path in named) == (
        "copy.ttl first links.jsonl model raw.jsonl report.html scores scores.html study"
    )
