"""What the files of labelling tools share: texts with marked spans, some of which have an id."""

import re
from collections.abc import Sequence

from msgspec import UNSET, UnsetType

from db.common.digests import digest
from db.common.records import Mention, Span, Thread
from db.common.titles import title_in
from db.datasets.formats.offsets import Mark, code_point_spans
from db.datasets.formats.reading import ReadJob, is_wikidata_id

_NIL = re.compile(r"(?:\w+:)?(?:NIL(?:_\w+|\d*)|-1|CUI-less)", re.IGNORECASE)
_SEVERAL_IDS = re.compile(r"(?!https?:).*\w[|+;,]\w")


def name_of(text: str) -> str:
    """Every project counts its documents from 1, so only the text tells them apart."""
    return digest(text)[:12]


def entity_of(reference: str, into: ReadJob, name: str | None = None) -> str | UnsetType | None:
    """Read a catalogue's id, a Wikidata id, an address, or a word for NIL."""
    if reference in ("", "-"):
        return UNSET
    if _NIL.fullmatch(reference):
        return None
    if is_wikidata_id(reference) or title_in(reference) not in (None, reference):
        return into.title_for(reference, name)
    if _SEVERAL_IDS.match(reference):
        into.notes.guessed["mentions with several ids, kept without an entity"] += 1
        return UNSET
    return into.title_of_id(reference, name)


def marked_thread(
    name: str,
    text: str,
    marks: Sequence[Mark],
    into: ReadJob,
    *,
    is_complete: bool,
    utf_16: bool = False,
) -> Thread:
    """A text that loses a span is not complete, or a detector would learn that it is no mention."""
    spans = code_point_spans(text, marks, utf_16=utf_16)
    if spans != [mark[:2] for mark in marks]:
        into.notes.guessed["documents whose offsets did not count code points"] += 1
    mentions: dict[Span, Mention] = {}
    for (start, end), mark in zip(spans, marks, strict=True):
        mention, words = Mention(start, end, mark.entity), text[start:end]
        if not into.fits(text, mention, mark.quoted):
            is_complete = False
            continue
        # A drag of the mouse often takes in a space.
        mention.start, mention.end = end - len(words.lstrip()), start + len(words.rstrip())
        if (first := mentions.setdefault(mention.span, mention)) is not mention:
            into.notes.left_out["marks of a span that is marked already, left out"] += 1
            first.entity = first.entity if first.is_labelled else mention.entity
    thread = into.make_thread(name, text, mentions.values())
    thread.posts[0].complete = is_complete
    return thread
