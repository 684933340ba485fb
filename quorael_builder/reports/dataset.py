"""The report on a dataset."""

from collections import Counter

from db.common.records import Dataset, Mention, mentions_of
from db.datasets.card import size_table, split_table
from db.datasets.tally import Tally
from db.kb.store import KnowledgeBase
from linker.model.assembly import plain_line
from linker.model.filling import fill_in
from linker.pipeline import lacks_candidates
from quorael_builder.reports import plots
from quorael_builder.reports.page import Page, Section


def _size(dataset: Dataset, tally: Tally) -> Section:
    topics = {topic.name for thread in dataset.threads for topic in thread.topics}
    note = f"A topic counts once for each thread that has it. Different topics: {len(topics):,}."
    return Section("Size", size_table(tally), notes=[note])


def _coverage(dataset: Dataset) -> Section:
    covered = Counter[str]()
    for thread in dataset.threads:
        for post, _ in thread.mentions():
            author = post.author
            covered["Parallel answers"] += len(thread.posts) > 1
            covered["Topics' questions"] += any(topic.questions for topic in thread.topics)
            covered["Author's history"] += bool(author and (author.asked or author.answered))
    mentions = len(mentions_of(dataset.threads))
    shares = {kind: count / mentions for kind, count in covered.items()}
    plot = plots.share_bars(shares, "Mentions that have it")
    return Section("Coverage of auxiliary data", [("", "Mentions"), *covered.items()], plot)


def _label_kind(mention: Mention) -> str:
    if not mention.gold:
        return "NIL" if mention.is_labelled else "Unlabelled"
    if mention.gold_index is None:
        return "Not among the candidates"
    return "A later candidate" if mention.gold_index else "The first candidate"


def _ambiguity(mentions: list[Mention]) -> Section:
    rows = [("The label is", "Mentions"), *Counter(map(_label_kind, mentions)).most_common()]
    sizes = Counter(len(mention.candidates) for mention in mentions)
    return Section("Ambiguity", rows, plots.ambiguity_plot(sizes))


def dataset_page(dataset: Dataset, kb: KnowledgeBase | None) -> Page:
    """Report on a dataset. Given `kb`, its candidates stand in for the dataset's own."""
    mentions = mentions_of(dataset.threads)
    if kb:
        for mention in mentions:
            mention.candidates = []
        fill_in(dataset, kb, plain_line(kb))
    has_candidates = bool(kb) or not lacks_candidates(dataset.threads)
    note = "The set stores no candidates. For their recall, add --kb with a knowledge base."
    if has_candidates:
        note = (
            "Candidate recall is the share of linked mentions whose entity is a candidate. The "
            f"candidates are those of {kb.path.name if kb else 'the set'}."
        )
    tally = Tally(dataset.threads)
    splits = split_table(tally, with_recall=has_candidates)
    sections = [_size(dataset, tally), Section("Splits", splits, notes=[note]), _coverage(dataset)]
    if has_candidates:
        sections.append(_ambiguity(mentions))
    types = Counter(dataset.entity(mention.gold).type for mention in mentions if mention.gold)
    if any(types):
        rows = [(name or "(no type)", count) for name, count in types.most_common()]
        sections.append(Section("Types", [("Type", "Mentions"), *rows]))
    return Page(f"Dataset: {dataset.name}", sections)
