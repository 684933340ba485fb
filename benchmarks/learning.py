"""What a model scores with no label, with 100 threads and with all, on a set with a catalogue.

The workspace's corpus holds the training threads' texts without their labels, as on a first day.
"""

import argparse
import shutil
import time
from pathlib import Path

from msgspec.structs import replace

import quorael_builder as qb
from benchmarks.measuring import DATA
from db.datasets.splits import stable_random
from linker.evaluation.metrics import Estimate, in_points
from linker.pipeline import without_spans


def first_day(folder, name, *, language=None, wiki=None, threads=None):
    """Make a workspace with the set's knowledge base, and its training threads as raw text."""
    if not (folder / "qbuild.toml").exists():
        folder.mkdir(parents=True)
        (folder / "qbuild.toml").write_text(f'language = "{language}"\n' if language else "")
        workspace, catalogue = qb.Workspace(folder), DATA / name / "catalogue.jsonl.gz"
        if catalogue.exists():
            qb.import_entities(workspace, catalogue)
        elif wiki:
            shutil.copy(wiki, workspace.kb_path)
        if threads := threads or qb.read_dataset(DATA / name).split("train"):
            raw = qb.Dataset(name, list(map(without_spans, threads)), {})
            qb.write_dataset(raw, folder / "raw")
            qb.import_dataset(workspace, folder / "raw")
    return qb.Workspace(folder)


def some_threads(name, count, out):
    """Write `count` random training threads, with no dev split."""
    dataset = qb.read_dataset(DATA / name)
    threads = sorted(
        dataset.split("train"), key=lambda thread: stable_random("benchmark", thread.id)
    )
    qb.write_dataset(replace(dataset, threads=threads[:count]), out)
    return out


def spelled(value, interval, scale=100):
    return in_points(Estimate(*(number * scale / 100 for number in (value, *(interval or ())))))


def describe(found):
    figures = {}
    if found.mentions:
        figures["accuracy"] = spelled(found.accuracy, found.interval)
        figures["among candidates"] = f"{100 * found.candidate_recall:.1f}"
    if found.nil_mentions:
        figures["with NIL"] = spelled(found.with_nil.value, found.with_nil.interval)
    measures = {"detection": found.detection, "linking": found.linking}
    if found.per_post:
        measures["detection per post"] = found.per_post.detection
        measures["linking per post"] = found.per_post.linking
    for name, scores in measures.items():
        if scores and scores.f1:
            figures[name] = spelled(scores.f1, scores.intervals["f1"])
    if found.corrections_interval:
        figures["corrections"] = spelled(found.corrections_per_100, found.corrections_interval, 1)
        figures["errors"] = found.errors
    return "; ".join(f"{name} {figure}" for name, figure in figures.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="a set, such as symptoms")
    parser.add_argument("folder", type=Path, help="where the workspace and the models are kept")
    parser.add_argument("stages", nargs="+", help="dictionary, pretrained, all, or a number")
    parser.add_argument("--split", default="dev")
    parser.add_argument("--language")
    parser.add_argument("--wiki", type=Path, help="a kb.db, for a set without a catalogue")
    parser.add_argument("--given-spans", action="store_true", help="do not score raw text")
    options = parser.parse_args()
    name, folder = options.name, options.folder
    workspace = first_day(folder, name, language=options.language, wiki=options.wiki)
    first = folder / "pretrained"
    for stage in options.stages:
        model, started = "prior" if stage == "dictionary" else folder / stage, time.monotonic()
        if stage == "pretrained" and not (first / "linker.json").exists():
            qb.pretrain(workspace, first, preset="light")
        elif model != "prior" and not (model / "linker.json").exists():
            data = (
                DATA / name if stage == "all" else some_threads(name, int(stage), folder / "some")
            )
            init = first if first.exists() else None
            qb.train(data, model, init=init, workspace=workspace, preset="light")
        seconds = time.monotonic() - started
        detector = None if options.given_spans else "dictionary" if model == "prior" else "model"
        out = folder / f"{stage}-{options.split}"
        found = qb.evaluate(
            DATA / name, model, split=options.split, workspace=workspace, detector=detector, out=out
        )
        print(f"{name} {options.split}, {stage} ({seconds:.0f} s): {describe(found)}", flush=True)


if __name__ == "__main__":
    main()
