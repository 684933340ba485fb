"""How many withheld entities `kb suggest` finds, in the training threads' text with no labels.

The 40 entities that most training threads name are taken out of the catalogue. One is found if
words that were labelled with it are the title, or one of the first three aliases, of one of the
first 100 rows. `--dev` withholds other entities, on which the ranking's weights were chosen.
`--memory` instead measures time and memory on Wikipedia leads, each taken as a thread.
"""

import argparse
import gzip
import json
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import quorael_builder as qb
from benchmarks.measuring import DATA, measure

WITHHELD, ROWS, ALIASES = 40, 100, 3
# Each set, and the rank of the first entity that is withheld.
TEST = {"diseases": 0, "symptoms": 0}
DEV = {"diseases": 40, "symptoms": 40, "places": 0, "methods": 0}


def read(path):
    with gzip.open(path, "rt", encoding="utf-8") as stream:
        return list(map(json.loads, stream))


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def count_found(name, first, folder):
    threads = [t for t in read(DATA / name / "threads.jsonl.gz") if t["split"] == "train"]
    counts, words = Counter(), defaultdict(set)
    for thread in threads:
        labels = [
            (mention["entity_id"], post["text"][mention["start"] : mention["end"]])
            for post in thread["posts"]
            for mention in post["mentions"]
            if mention.get("entity")
        ]
        counts.update(dict(labels).keys())
        for entity, text in labels:
            words[entity].add(text.casefold())
    withheld = [entity for entity, _ in counts.most_common()[first : first + WITHHELD]]
    entries = [e for e in read(DATA / name / "catalogue.jsonl.gz") if e["id"] not in withheld]
    posts = [
        {"thread": thread["id"], "id": f"{thread['id']}-{post['id']}", "text": post["text"]}
        for thread in threads
        for post in thread["posts"]
    ]
    workspace = qb.Workspace(folder / "workspace")
    qb.crawl(workspace, write(folder / "posts.jsonl", posts))
    qb.import_entities(workspace, write(folder / "catalogue.jsonl", entries))
    rows = qb.suggest_entities(workspace, folder / "suggestions.csv")[:ROWS]
    names = {name.casefold() for row in rows for name in (row.title, *row.aliases[:ALIASES])}
    return sum(not names.isdisjoint(words[entity]) for entity in withheld)


def suggest(folder):
    qb.suggest_entities(qb.Workspace(folder), folder / "suggestions.csv")


def print_memory():
    leads = [entity["description"] for entity in read(DATA / "kb" / "entities.jsonl.gz")]
    print("| Threads | Words | Seconds | MiB |")
    for size in (10_000, len(leads)):
        posts = [{"thread": number, "text": lead} for number, lead in enumerate(leads[:size])]
        with tempfile.TemporaryDirectory() as scratch:
            qb.crawl(qb.Workspace(scratch), write(Path(scratch, "posts.jsonl"), posts))
            seconds, mebibytes, _ = measure(suggest, Path(scratch))
        words = sum(len(lead.split()) for lead in leads[:size])
        print(f"| {size:,} | {words:,} | {seconds:.0f} | {mebibytes:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--memory", action="store_true")
    if (arguments := parser.parse_args()).memory:
        print_memory()
        return
    print(f"| Set | Withheld ranks | Found of {WITHHELD} |")
    for name, first in (DEV if arguments.dev else TEST).items():
        with tempfile.TemporaryDirectory() as scratch:
            found = count_found(name, first, Path(scratch))
        print(f"| `{name}` | {first + 1} to {first + WITHHELD} | {found} |", flush=True)


if __name__ == "__main__":
    main()
