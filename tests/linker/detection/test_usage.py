"""How the corpus writes a word decides whether the dictionary marks it."""

import quorael_builder as qb
from tests.support.threads import stored_labels, write_rows


def test_the_corpus_tells_an_own_lists_names_from_ordinary_words(workspace, tmp_path):
    titles = ["Water", "Docker", "nginx", "Zorb"]
    qb.import_entities(
        workspace, write_rows(tmp_path / "list.jsonl", [{"title": t} for t in titles])
    )
    texts = ["Add water to Docker.", "More water.", "Water helps. Zorb runs docker and nginx."]
    qb.crawl(
        workspace,
        write_rows(tmp_path / "f.jsonl", [{"thread": n, "title": t} for n, t in enumerate(texts)]),
    )
    qb.prefill(workspace, detector="dictionary")
    assert [each[1] for each in stored_labels(workspace, "prefill")] == [
        "Docker",
        "Zorb",
        "docker",
        "nginx",
    ]
