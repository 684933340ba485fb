"""The manual's examples run, and its reference parts are current."""

import bz2
import json
import re
import shlex
import tomllib
from hashlib import sha1
from pathlib import Path

import pytest
from msgspec.structs import replace

import quorael_builder as qb
from db.datasets.formats.registry import FORMATS, READERS
from linker.settings import PRESETS
from quorael_builder.sample import write_sample
from quorael_builder.settings import setting_names
from quorael_builder.workspace import guidelines_of
from tests.support.namesakes import namesakes
from tests.support.reference import command_reference
from tests.support.reviews import review_in_place
from tests.support.shared import ROOT
from tests.support.sites import Site, StackExchange
from tests.support.threads import stored_threads

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(name), re.DOTALL)


def follow(cli, name):
    """Run a page's shell examples, yielding after each command."""
    for line in "".join(blocks(name, "sh")).splitlines():
        program, *arguments = shlex.split(line)
        if program == "echo":
            Path(arguments[2]).write_text(arguments[0])
            continue
        result = cli(*arguments)
        assert result.code == 0, (line, result.err)
        yield line, result.out


def test_the_tutorial(cli, label_studio, tiny, tmp_path, monkeypatch):
    threads, wiki = write_sample(tmp_path / "sample")
    rows = []
    for post in map(json.loads, threads.read_text().splitlines()):
        own = (
            {"PostTypeId": "1", "Title": post["title"], "Tags": "<world-war-two>"}
            if "title" in post
            else {"PostTypeId": "2"}
        )
        ids = {"Id": str(10 * post["thread"] + post["id"]), "ParentId": str(10 * post["thread"])}
        rows.append({"CreationDate": "2020-01-01T00:00:00", "Body": post["html"], **own, **ids})
    name, dump = "simplewiki-20260101-pages-articles.xml.bz2", bz2.compress(wiki.read_bytes())
    files = {
        "": '<a href="20260101/">',
        f"20260101/{name}": dump,
        "20260101/simplewiki-20260101-sha1sums.txt": f"{sha1(dump).hexdigest()}  {name}",
    }
    with (
        StackExchange(rows) as api,
        Site({f"/simplewiki/{path}": body for path, body in files.items()}) as mirror,
    ):
        changes = {
            "CRAWL_STACKEXCHANGE_API": api.url,
            "DUMPS_URL": mirror.url,
            "TRAIN_ENCODER": tiny["bert"],
            "TRAIN_PRESET": "light",
            "TRAIN_EPOCHS": "2",
        }
        for variable, value in changes.items():
            monkeypatch.setenv(f"QBUILD_{variable}", value)
        for line, out in follow(cli, "tutorial.md"):
            if "review push" in line:
                for task in label_studio.lead.tasks(qb.push(qb.Workspace()))[:5]:
                    label_studio.lead.submit(task)
            if "Churchill" in line:
                linked = out
    assert "Churchill" in linked
    assert '"source":"review"' in Path("links.jsonl").read_text()
    assert qb.status(qb.Workspace()).threads_reviewed == 5


def test_reproducing_the_paper(cli, tiny, kb_file, tmp_path):
    qb.write_dataset(namesakes("answers", 30), "in")
    qb.convert("in", "CQAEL_dataset.json", format="quorael")
    Path("kb.db").write_bytes(kb_file.read_bytes())
    Path("qbuild.toml").write_text(
        f'[train]\nencoder = "{tiny["xlnet"]}"\naux_encoder = "{tiny["longformer"]}"\nepochs = 1'
    )
    assert "context: post, 5 folds by thread, 30 mentions" in list(follow(cli, "paper.md"))[-1][1]


def test_the_python_page_and_the_demo(cli, tiny, monkeypatch, capsys):
    monkeypatch.setattr(
        "linker.settings.PRESETS",
        {"light": replace(PRESETS["light"], encoder=tiny["bert"], epochs=2)},
    )
    exec(blocks("python.md", "python")[0], {})
    assert "Python" in capsys.readouterr().out
    out = cli("demo").out
    assert re.search(
        r"invented.*model-labelled.*beside the prior's.*-w demo review serve --push\n$",
        out,
        re.DOTALL,
    )
    assert "new folder" in cli("demo", "mine").err
    assert [
        name for name in qb.__all__ if not re.search(rf"\b{name}\b", text_of("python.md"))
    ] == []


def console_examples(page):
    """Yield each `$ qbuild` line's arguments, with the lines that the page shows under it."""
    for block in re.findall(r"```console\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = example.splitlines()
            program, *arguments = shlex.split(command, comments=True)
            if program == "qbuild":
                yield arguments, shown


def test_the_console_examples(cli, tiny, monkeypatch):
    """Those that show their output are run. The others need a site or a server, and are parsed."""
    monkeypatch.setenv("QBUILD_TRAIN_ENCODER", tiny["bert"])
    monkeypatch.setenv("QBUILD_TRAIN_EPOCHS", "2")
    qb.demo("demo")
    Path("products.csv").write_text(blocks("catalogues.md", "csv")[0])
    review_in_place(qb.Workspace("demo"), "lead@example.org", limit=5)
    examples = [example for page in PAGES for example in console_examples(page)]
    assert len(examples) > 40
    for arguments, shown in examples:
        result = cli(*arguments, *([] if shown else ["--help"]))
        assert result.code == 0, (arguments, result.err)
        # A tiny encoder with random weights gives other results than the default one.
        if not {"--model", "agreement"}.intersection(arguments):
            printed = [line.split() for line in result.out.splitlines()]
            assert [line for line in shown if line.split() not in printed] == [], result.out


def test_the_manual_prints_the_default_guidelines(workspace):
    quoted = " ".join(re.findall(r"^> ?(.*)", text_of("review.md"), re.MULTILINE))
    assert quoted.split() == guidelines_of(workspace).split()


def test_adding_a_site(workspace, tmp_path, monkeypatch):
    (tmp_path / "example_site.py").write_text(blocks("crawl.md", "python")[0])
    [(group, points)] = tomllib.loads(blocks("crawl.md", "toml")[0])["project"][
        "entry-points"
    ].items()
    (installed := tmp_path / "example_site-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: example-site\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nexample = {points['example']}\n")
    monkeypatch.syspath_prepend(tmp_path)
    items = [
        {"id": 1, "title": "Why?", "body": "<p>Just so.</p>", "by": "u", "tags": ["a"]},
        {"id": 2},
    ]
    with Site({"/questions.json": json.dumps(items)}) as site:
        assert sum(qb.crawl(workspace, f"{site.url}/questions.json").skipped.values()) == 1
    assert [thread.posts[0].text for thread in stored_threads(workspace)] == ["Why?\n\nJust so."]


def test_the_example_files(cli, kb_file):
    Path("own.csv").write_text(blocks("formats.md", "csv")[0])
    Path("kb.db").write_bytes(kb_file.read_bytes())
    Path("thread.json").write_text(blocks("formats.md", "json")[0])
    assert cli("crawl", "own.csv", "--json").json["new"] == {"threads": 1, "posts": 2}
    assert (
        cli("link", "thread.json", "--model", "prior", "--json").json["links"][0]["entity"]
        == "Franklin D. Roosevelt"
    )
    Path("qbuild.toml").write_text(blocks("settings.md", "toml")[0])
    assert qb.Workspace().settings.kb == "../kb.db"


def test_the_reference_parts_are_current():
    assert text_of("commands.md") == command_reference()
    for name in setting_names():
        page, shown = (
            ("linker.md", name[6:]) if name.startswith("train.") else ("settings.md", name)
        )
        assert f"`{shown}`" in text_of(page)
    for name, form in FORMATS.items():
        read, preserves = "yes" if name in READERS else "no", ", ".join(sorted(form.preserves))
        assert f"| `{name}` | {read} | {preserves} |" in text_of("formats.md")
    assert [name for name in READERS if f"| `{name}` |" not in text_of("formats.md")] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        page = path.parent / target if target else path
        assert page.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]
