"""Pack what this commit stores, for every later one to open. Never replace a released archive.

Usage: python -m tests.releases.make NAME
"""

import json
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import msgspec

import quorael_builder as qb
from quorael_builder.sample import write_sample
from tests.releases.observing import observe
from tests.support import models, wikis
from tests.support.reviews import open_tasks, review_in_place
from tests.support.studio import page
from tests.support.threads import THREADS, write_rows

# Between them, these have every kind of feature.
MODELS = {
    "light": {"preset": "light", "encoder": "bert"},
    "light-appended": {"preset": "light", "encoder": "bert", "append_aux": True, "prior": False},
    "fast": {"preset": "fast", "encoder": "modernbert", "aux_encoder": "bert"},
    "paper": {"preset": "paper", "encoder": "xlnet", "aux_encoder": "longformer", "epochs": 1},
}
CATALOGUE = "id,title,type,cost\nP-1,Heron,pump,40\nL-7,Heron,lamp,12\nK-2,Osprey,kettle,9\n"
HELP_DESK = [
    {"thread": 1, "title": "My Heron leaks", "text": "So does my Osprey.", "author": "stays"},
    {"thread": 1, "text": "Descale the Osprey.", "author": "leaves"},
    {"thread": 2, "title": "Is the Osprey loud?", "author": "stays"},
]


def review_the_catalogue(workspace, scratch):
    """Labels on entries with ids, one of which is then renamed; and a person who is forgotten."""
    (catalogue := scratch / "products.csv").write_text(CATALOGUE)
    qb.import_entities(workspace, catalogue)
    qb.crawl(workspace, write_rows(scratch / "desk.jsonl", HELP_DESK))
    qb.forget(workspace, "leaves")
    qb.prefill(workspace, detector="dictionary")
    review_in_place(workspace, "scripted", {"Heron": page("Heron (P-1)")})
    catalogue.write_text(CATALOGUE.replace("Osprey", "Osprey Plus"))
    qb.import_entities(workspace, catalogue)


def make_workspace(folder, scratch):
    """Some threads are reviewed, and some wait in Label Studio."""
    workspace = qb.Workspace(folder / "workspace")
    threads, wiki = write_sample(scratch / "sample")
    pages = wikis.write_dump(scratch / "wiki.xml", wikis.PAGES, first_id=1000)
    pages.write_text(pages.read_text().replace("testwiki", "sample"))
    qb.build_kb(workspace, wiki, pages)
    review_the_catalogue(workspace, scratch)
    qb.crawl(workspace, write_rows(scratch / "forum.jsonl", THREADS))
    qb.crawl(workspace, threads, site="sample", limit=24)
    own = write_rows(scratch / "own.jsonl", [{"title": "Zorblat", "aliases": ["Zorb"]}])
    qb.import_entities(workspace, own)
    qb.prefill(workspace, detector="dictionary")
    changes = {"Python": page("Pythonidae"), "Java": "NIL", "Linux": "NONE"}
    review_in_place(workspace, "scripted", changes, limit=20, overlap=0.2)
    waiting = [each.task for each in open_tasks(workspace, limit=4)]
    (folder / "pushed.json").write_text(json.dumps(waiting))
    return workspace


def make(folder, scratch):
    qb.export(make_workspace(folder, scratch), folder / "dataset")
    # A model learns a detector only from complete posts, and one detector is enough to pack.
    partial = qb.read_dataset(folder / "dataset")
    for post in (post for thread in partial.threads for post in thread.posts):
        post.complete = False
    qb.write_dataset(partial, scratch / "partial")
    # Relative names keep this machine's paths out of the models' cards.
    with chdir(scratch):
        models.make_encoders(Path())
        for name, options in MODELS.items():
            settings = {"epochs": 3, "mixed_precision": False} | options
            dataset = folder / "dataset" if name == "light" else scratch / "partial"
            qb.train(dataset, folder / "models" / name, kb=folder / "workspace/kb.db", **settings)
    expected = observe(folder, scratch / "again")
    (folder / "expected.json").write_bytes(msgspec.json.encode(expected))


def drop_local_paths(workspace_folder):
    with closing(sqlite3.connect(workspace_folder / "corpus.db", isolation_level=None)) as corpus:
        corpus.execute("""UPDATE state SET value = '["/gone/dataset"]' WHERE key = 'exports'""")
        corpus.execute("VACUUM")


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as packed, tempfile.TemporaryDirectory() as scratch:
        make(Path(packed), Path(scratch))
        drop_local_paths(Path(packed, "workspace"))
        with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.xz"), "x:xz") as archive:
            archive.add(packed, ".", filter=without_owner)
