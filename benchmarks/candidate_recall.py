"""How often an author's link is among the candidates: by exact lookup, and by ours."""

import tempfile
from pathlib import Path

import quorael_builder as qb
from benchmarks.measuring import DATA
from db.kb.store import KnowledgeBase
from db.text.names import name_key


def main():
    print("| Dump | Links | To a listed page | Exact | Ours |")
    with tempfile.TemporaryDirectory() as scratch:
        for dump in sorted((DATA / "stackexchange").iterdir()):
            workspace = qb.Workspace(Path(scratch, dump.name))
            qb.crawl(workspace, dump)
            qb.import_entities(workspace, DATA / "kb" / "entities.jsonl.gz")
            qb.export(workspace, workspace.path / "out", labels="author-link")
            threads = qb.read_dataset(workspace.path / "out").threads
            links = [
                (post.text[m.start : m.end], m)
                for thread in threads
                for post, m in thread.mentions()
            ]
            with KnowledgeBase(workspace.kb_path) as kb:
                known = kb.entities(m.gold for _, m in links)
                senses = kb.senses(name_key(name) for name, _ in links)
            listed = [(name, mention) for name, mention in links if mention.gold in known]
            exact = sum(
                any((s.name, s.title) == (name, m.gold) for s in senses[name_key(name)])
                for name, m in listed
            )
            ours = sum(mention.gold_index is not None for _, mention in listed)
            print(
                f"| {dump.name} | {len(links)} | {len(listed)} | {exact / len(listed):.1%} | "
                f"{ours / len(listed):.1%} |"
            )


if __name__ == "__main__":
    main()
