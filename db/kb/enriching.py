"""Fill in what a dataset lacks from a knowledge base."""

import json
from collections import Counter

from db.kb.candidates import thread_candidates
from db.kb.store import KnowledgeBase
from db.records import Dataset, Entity, Thread, mentions_of


def add_candidates(kb: KnowledgeBase, thread: Thread, *, replace: bool = False) -> int:
    """Look up the mentions that have no candidates, or all. Returns how many got some."""
    wanted = [
        (post.text[mention.start : mention.end], mention)
        for post, mention in thread.mentions()
        if replace or not mention.candidates
    ]
    texts = [post.text for post in thread.posts]
    found = thread_candidates(kb, (name for name, _ in wanted), texts)
    for name, mention in wanted:
        mention.candidates = list(found[name])
    return sum(bool(mention.candidates) for _, mention in wanted)


def _name_wikidata_labels(kb: KnowledgeBase, dataset: Dataset) -> None:
    """Some formats give only a Wikidata id, which stands in for the title until now."""
    if not (items := [title for title, each in dataset.entities.items() if title == each.wikidata]):
        return
    sql = "SELECT wikidata, title FROM pages WHERE wikidata IN (SELECT value FROM json_each(?))"
    titles: dict[str, str] = {row[0]: row[1] for row in kb.query(sql, json.dumps(items))}
    for item in titles:
        del dataset.entities[item]
    for mention in mentions_of(dataset.threads):
        if mention.gold in titles:
            mention.entity = titles[mention.gold]


def enrich(kb: KnowledgeBase, dataset: Dataset, *, new_candidates: bool = False) -> Counter[str]:
    """Add descriptions and ids, and candidates if the dataset has none. Returns what was filled."""
    filled: Counter[str] = Counter()
    _name_wikidata_labels(kb, dataset)
    mentions = mentions_of(dataset.threads)
    # An empty list among full ones is a result, and filling it would change the benchmark.
    if new_candidates or not any(mention.candidates for mention in mentions):
        filled["candidate lists"] = sum(
            add_candidates(kb, t, replace=True) for t in dataset.threads
        )
        dataset.about["knowledge_base"] = kb.info()
    titles = {each.entity for mention in mentions for each in mention.candidates}
    for title in titles.union(filter(None, (mention.gold for mention in mentions))):
        own = dataset.entities.setdefault(title, Entity(title, ""))
        current = kb.current_title(
            title.replace("_", " ") if " " not in title else title, own.page_id
        )
        if known := kb.entities([current]).get(current):
            filled["descriptions"] += bool(known.description and not own.description)
            own.description = own.description or known.description
            own.page_id, own.wikidata = own.page_id or known.page_id, own.wikidata or known.wikidata
    dataset.about.setdefault("knowledge_base", kb.info())
    return filled
