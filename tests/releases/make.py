"""Pack what this version stores, for every later version to open. Never replace a released one."""

import shutil
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import msgspec

import quorael_builder as qb
from tests.support import models, wikis
from tests.support.reviews import review_in_place
from tests.support.studio import page
from tests.support.threads import THREADS, write_rows


def observe(folder):
    """Everything that must read the same in later versions."""
    workspace = qb.Workspace(folder / "workspace")
    qb.export(workspace, folder / "again", labels="review,author-link")
    links = {}
    for model in sorted((folder / "models").iterdir()):
        with qb.Linker(model) as linker:
            found = linker.link_file(folder / "dataset")
        links |= {
            f"{model.name} {link.id} {each.entity}": each.probability
            for link in found
            for each in link.candidates
        }
    facts = {
        "status": qb.status(workspace),
        "lookup": qb.lookup(workspace, "Pythn"),
        "own": qb.lookup(workspace, "Zorb"),
        "reviewers": qb.agreement(workspace).reviewers,
        "dataset": qb.read_dataset(folder / "dataset").threads,
        "exported": qb.read_dataset(folder / "again").threads,
    }
    return {"facts": msgspec.json.decode(msgspec.json.encode(facts)), "links": links}


def make(folder, scratch):
    workspace = qb.Workspace(folder / "workspace")
    qb.crawl(workspace, write_rows(scratch / "forum.jsonl", THREADS))
    qb.build_kb(workspace, wikis.write_dump(scratch / "wiki.xml", wikis.PAGES))
    qb.import_entities(
        workspace, write_rows(scratch / "own.jsonl", [{"title": "Zorblat", "aliases": ["Zorb"]}])
    )
    qb.prefill(workspace, detector="dictionary")
    review_in_place(
        workspace, "scripted", {"Python": page("Pythonidae"), "Java": "NIL", "Linux": "NONE"}
    )
    qb.export(workspace, folder / "dataset")
    # Relative names keep this machine's paths out of the models' cards.
    with chdir(scratch):
        models.make_encoders(Path())
        for preset, encoders in {
            "light": ("bert", None),
            "fast": ("modernbert", "bert"),
            "paper": ("xlnet", "longformer"),
        }.items():
            options = {
                "encoder": encoders[0],
                "aux_encoder": encoders[1],
                "epochs": 3,
                "mixed_precision": False,
            }
            qb.train(folder / "dataset", folder / "models" / preset, preset=preset, **options)
    (folder / "expected.json").write_bytes(msgspec.json.encode(observe(folder)))
    shutil.rmtree(folder / "again")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as packed, tempfile.TemporaryDirectory() as scratch:
        make(Path(packed), Path(scratch))
        shutil.make_archive(
            str(Path(__file__).with_name(version("quorael-builder"))), "xztar", packed
        )
