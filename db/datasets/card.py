"""The dataset card, and the statistics that the paper gives for QuoraEL."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from db.datasets.spool import AnyDataset
from db.datasets.tally import Tally

QUORAEL = {"threads": 504, "answers": 2192, "mentions": 8030, "topics": 1165}
_OPENING = "Entity linking in community Q&A, in the format `{}`. Made with qbuild."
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
        "knowledge base knows by a short one. Every gold entity is a candidate, none is NIL, and "
        "the writer never chose the short name, so a post can be less clear than real ones are"
    ),
    "unshortened": (
        "constructed: ambiguous names as they were written, where the highest prior is taken to "
        "be right. They keep a model from learning to distrust the prior"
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


def _hub_header(files: Sequence[str]) -> Iterator[str]:
    yield from ("---", "task_categories: [token-classification]", "configs:")
    yield from ("- config_name: default", "  data_files:")
    for split in files:
        yield f"  - {{split: {'validation' if split == 'dev' else split}, path: {split}.parquet}}"
    yield from ("- config_name: entities", "  data_files: entities.parquet", "---")


def _agreement(about: Mapping[str, Any]) -> Iterator[str]:
    measured = {
        name: each for name, each in (about.get("agreement") or {}).items() if each["spans"]
    }
    if not measured:
        yield "No text was reviewed twice, so agreement was not measured."
    for name, each in measured.items():
        f1, alpha = (
            "undefined" if each[key] is None else f"{each[key]:.3f}" for key in ("span_f1", "alpha")
        )
        yield (
            f"- On {name} threads: span F1 {f1} over {each['spans']} spans; Krippendorff's alpha "
            f"{alpha} over {each['links']} links."
        )


def dataset_card(
    dataset: AnyDataset, tally: Tally, format_name: str, lost: Mapping[str, int]
) -> str:
    about, own, sources, splits = dataset.about, tally.size, tally.sources, tally.splits
    kb = about.get("knowledge_base") or {}
    kb_name = f"{kb.get('source', 'not recorded')} {kb.get('date', '')}"
    lines = [
        *(_hub_header(sorted(splits)) if format_name == "huggingface" else ()),
        f"# {_text(dataset.name)}\n",
        _OPENING.format(format_name),
        "Offsets count Unicode code points, end exclusive. Wikipedia addresses are masked.",
        "\n## Size\n",
        "| | This set | Per thread | QuoraEL | Per thread |\n|---|---|---|---|---|",
        *(
            (
                f"| {name.title()} | {own[name]:,} | {own[name] / own['threads']:.2f} | "
                f"{theirs:,} | {theirs / QUORAEL['threads']:.2f} |"
            )
            for name, theirs in QUORAEL.items()
        ),
        f"\nA topic counts once for each thread that has it. Threads by split: {_counts(splits)}.",
        "\n## Sources and licences\n",
        f"- Threads by site: {_counts(about.get('sites') or {})}.",
        f"- Posts written: {' to '.join(map(_text, about.get('dates') or ['not recorded']))}.",
        f"- Posts by licence: {_counts(tally.licences)}.",
        (
            "- An export credits each post's author in its `attribution.csv`. Share that file "
            "with the data."
        ),
        f"- Knowledge base: {_text(kb_name)}.",
        "- Descriptions from Wikipedia are CC BY-SA 4.0, by its contributors.",
        "\n## Labels\n",
        *(
            f"- {_text(name)}, {count:,}: {_LABEL_SOURCES.get(name, 'as given')}."
            for name, count in sorted(sources.items())
        ),
        f"- Threads chosen: {_counts(tally.chosen)}.",
        (f"- Threads pre-linked by: {_counts(tally.prelinked)}."),
        f"- Held back: {_counts(about.get('held_back') or {})}.",
        f"- Not held by this format: {_counts(lost)}.",
        "\n## Agreement\n",
        *_agreement(about),
    ]
    return "\n".join(lines) + "\n"


def is_card_of(card: Path, format_name: str) -> bool:
    return card.is_file() and _OPENING.format(format_name) in card.read_text("utf-8", "replace")
