"""The dataset card, and the statistics that the paper gives for QuoraEL."""

import html
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from db.common.records import SPLITS
from db.datasets.spool import AnyDataset
from db.datasets.tally import WHOLE, Tally

QUORAEL = {"threads": 504, "answers": 2192, "mentions": 8030, "topics": 1165}
_OPENING = "Entity linking in community Q&A, in the format `{}`. Made with qbuild."
_PAPER = (
    'Li et al., "Community Question Answering Entity Linking via Leveraging Auxiliary Data", '
    "IJCAI 2022."
)
# The Hugging Face Hub refuses a card that names a licence which it does not know.
_HUB_LICENCES = frozenset(
    "cc0-1.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc-by-nc-4.0 cc-by-nc-sa-3.0 "
    "cc-by-nc-sa-4.0 odc-by odbl mit apache-2.0".split()
)
_LABEL_SOURCES = {
    "review": "checked by a reviewer in Label Studio, starting from automatic pre-links",
    "adjudication": "decided on a second look, where reviewers or a model disagreed",
    "author-link": "the post's author linked these words to Wikipedia; nobody checked them",
    "imported": "taken from another data set",
    "prefill": "automatic pre-links that nobody checked",
    "predictions": "model-labelled by another linker; nobody checked them",
    "llm": "model-labelled by a language model; nobody checked them",
    "shortened": (
        "constructed: a full name or an author's link was replaced by a shorter, ambiguous name, "
        "and nobody checked the label. They lean to entities that have long names and that the "
        "knowledge base knows by a short one. The pages of a name are equally frequent, none is "
        "NIL, and the writer never chose the short name, so a post can be less clear than real ones"
    ),
}


def _text(value: object) -> str:
    """Keep a user's text from being read as Markdown or HTML."""
    return re.sub(
        r"([\\`*_\[\]|#])", r"\\\1", html.escape(" ".join(str(value).split()), quote=False)
    )


def _counts(counts: Mapping[Any, int]) -> str:
    return (
        ", ".join(f"{_text(name)} ({count:,})" for name, count in sorted(counts.items())) or "none"
    )


def _markdown(table: Sequence[Sequence[str]]) -> list[str]:
    header, *body = table
    return [f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *body]]


def size_table(tally: Tally) -> list[list[str]]:
    """The header, then the paper's statistics for this set and for QuoraEL."""
    table = [["", "This set", "Per thread", "QuoraEL", "Per thread"]]
    for name in QUORAEL:
        row = [name.title()]
        for size in (tally.size, QUORAEL):
            row += [f"{size[name]:,}", f"{size[name] / size['threads']:.2f}"]
        table.append(row)
    return table


def split_table(tally: Tally, *, with_recall: bool) -> list[list[str]]:
    """The header, then a row for each split that has threads, and one for the whole set."""
    table = [["Split", "Threads", "Mentions", "Linked", "NIL", "Entities", "Candidate recall"]]
    for split in (*SPLITS, WHOLE):
        if found := tally.labels.get(split):
            amounts = [f"{found[name]:,}" for name in ("threads", "mentions", "linked", "nil")]
            among, linked = found["among_candidates"], found["linked"]
            recall = f"{among / linked:.1%}" if linked else "n/a"
            table.append([split, *amounts, f"{len(tally.entities[split]):,}", recall])
    return table if with_recall else [row[:-1] for row in table]


def _labels_licence(about: Mapping[str, Any], tally: Tally) -> str | None:
    """Unless the publisher chose one, the share-alike licence of the posts passes on."""
    if chosen := about.get("license"):
        return str(chosen)
    is_share_alike = all(name.startswith("CC BY-SA") for name in tally.licences)
    return "CC BY-SA 4.0" if is_share_alike else None


def _hub_licence(name: str) -> str:
    hub_name = "-".join(name.lower().split())
    if hub_name in _HUB_LICENCES:
        return hub_name
    return "unknown" if name == "not stated" else "other"


def _hub_header(dataset: AnyDataset, tally: Tally, format_name: str) -> Iterator[str]:
    names = [*tally.licences, _labels_licence(dataset.about, tally) or "not stated"]
    yield "---"
    yield f"license: {json.dumps(sorted(set(map(_hub_licence, names))))}"
    kb = dataset.about.get("knowledge_base") or {}
    if language := dataset.about.get("language") or kb.get("language"):
        yield f"language: {json.dumps([language])}"
    yield "task_categories: [token-classification]"
    yield "tags: [entity-linking]"
    if format_name == "huggingface":
        yield "configs:\n- config_name: default\n  data_files:"
        for split in sorted(tally.splits):
            hub_name = "validation" if split == "dev" else split
            yield f"  - {{split: {hub_name}, path: {split}.parquet}}"
        yield "- config_name: entities\n  data_files: entities.parquet"
    yield "---"


def _sources(about: Mapping[str, Any], tally: Tally) -> Iterator[str]:
    kb = about.get("knowledge_base") or {}
    kb_name = f"{kb.get('source', 'not recorded')} {kb.get('date', '')}"
    licence = _labels_licence(about, tally) or "none was chosen (the setting export.license)"
    yield f"- Threads by site: {_counts(about.get('sites') or {})}."
    yield f"- Posts written: {' to '.join(map(_text, about.get('dates') or ['not recorded']))}."
    yield f"- Posts by licence: {_counts(tally.licences)}."
    yield f"- Licence of the labels: {_text(licence)}."
    yield (
        "- Where a licence demands it, an export credits the post's author in its "
        "`attribution.csv`. Share that file with the data."
    )
    yield f"- Knowledge base: {_text(kb_name)}."
    yield "- Descriptions from Wikipedia are CC BY-SA 4.0, by its contributors."


def _labels(about: Mapping[str, Any], tally: Tally, lost: Mapping[str, int]) -> Iterator[str]:
    for name, count in sorted(tally.sources.items()):
        yield f"- {_text(name)}, {count:,}: {_LABEL_SOURCES.get(name, 'as given')}."
    yield f"- Threads chosen: {_counts(tally.chosen)}."
    yield f"- Threads pre-linked by: {_counts(tally.prelinked)}."
    yield f"- Held back: {_counts(about.get('held_back') or {})}."
    yield f"- Not held by this format: {_counts(lost)}."


def _guidelines(about: Mapping[str, Any]) -> Iterator[str]:
    if text := about.get("guidelines"):
        yield "\n## Guidelines\n\nThe reviewers were told:\n"
        for line in str(text).strip().splitlines():
            yield f"> {_text(line)}".rstrip()


def _citation(dataset: AnyDataset) -> Iterator[str]:
    fields = {
        "title": f"{dataset.name}: entity links in community Q&A",
        "author": " and ".join(map(str, dataset.about.get("authors") or ())),
        "note": "Data set made with qbuild",
    }
    key = "-".join(re.findall("[a-z0-9]+", dataset.name.lower())) or "dataset"
    # An indented block is code whatever it holds, so no name can end it early.
    yield f"    @misc{{{key},"
    for name, value in fields.items():
        plain = re.sub(r"[\\{}]", "", " ".join(value.split()))
        if escaped := re.sub("([&%$#_])", r"\\\1", plain):
            yield f"      {name} = {{{escaped}}},"
    yield "    }"
    yield f"\nThe task and the auxiliary data follow {_PAPER}"


def _agreement(about: Mapping[str, Any]) -> Iterator[str]:
    recorded = about.get("agreement") or {}
    measured = {kind: scores for kind, scores in recorded.items() if scores["spans"]}
    if not measured:
        yield "No text was reviewed twice, so agreement was not measured."
    for kind, scores in measured.items():
        f1, alpha = (
            "undefined" if scores[key] is None else f"{scores[key]:.3f}"
            for key in ("span_f1", "alpha")
        )
        yield (
            f"- On {kind} threads: span F1 {f1} over {scores['spans']} spans; Krippendorff's alpha "
            f"{alpha} over {scores['links']} links."
        )


def dataset_card(
    dataset: AnyDataset, tally: Tally, format_name: str, lost: Mapping[str, int]
) -> str:
    has_candidates = bool(tally.counts["candidates"])
    lines = [
        *_hub_header(dataset, tally, format_name),
        f"# {_text(dataset.name)}\n",
        _OPENING.format(format_name),
        "Offsets count Unicode code points, end exclusive. Wikipedia addresses are masked.",
        "\n## Size\n",
        *_markdown(size_table(tally)),
        "\nA topic counts once for each thread that has it. A NIL mention names something that "
        "has no page.\n",
        *_markdown(split_table(tally, with_recall=has_candidates)),
        "\n## Sources and licences\n",
        *_sources(dataset.about, tally),
        "\n## Labels\n",
        *_labels(dataset.about, tally, lost),
        *_guidelines(dataset.about),
        "\n## Agreement\n",
        *_agreement(dataset.about),
        "\n## Citation\n",
        *_citation(dataset),
    ]
    return "\n".join(lines) + "\n"


def is_card_of(card: Path, format_name: str) -> bool:
    return card.is_file() and _OPENING.format(format_name) in card.read_text("utf-8", "replace")
