"""What the files of labelling tools share: texts with marked spans, some of which have an id."""

import re
from collections.abc import Sequence

from msgspec import UNSET, UnsetType

from db.common.digests import digest
from db.common.records import Mention, Span, Thread
from db.common.titles import title_in
from db.datasets.formats.offsets import Mark, Unit, code_point_spans
from db.datasets.formats.reading import ReadJob, is_wikidata_id

_NIL = re.compile(r"(?:\w+:)?(?:NIL(?:_\w+|\d*)|-1|CUI-less)", re.IGNORECASE)
_BETWEEN_IDS = re.compile(r"(?<=[\w)-]) *[|+;,] *(?=[\w-])")
# A URL may hold such marks, and so does tmVar's name for a mutation.
_ONE_ID = re.compile(r"https?:(?!.*\|)|.*\|(?:SUB|DEL|INS|INDEL|DUP|FS)\|")


def name_of(text: str) -> str:
    """Every project counts its documents from 1, so only the text tells them apart."""
    return digest(text)[:12]


def split_ids(reference: str) -> list[str]:
    """List the ids that a cell gives one mention, each once."""
    reference = reference.strip()
    parts = reference.split("|") if "://" in reference else _BETWEEN_IDS.split(reference)
    return [reference] if _ONE_ID.match(reference) else list(dict.fromkeys(parts))


def linked(mark: Mark, reference: str, into: ReadJob, name: str | None = None) -> Mark:
    """Give a mark its entity. Several ids become candidates, for a reviewer to choose from."""
    ids = split_ids(reference)
    entities = [entity_of(key, into, None if ids[1:] else name) for key in ids]
    titles = tuple(dict.fromkeys(entity for entity in entities if isinstance(entity, str)))
    if len(set(entities)) == 1:
        return mark._replace(entity=entities[0])
    into.notes.guessed["mentions with several ids, kept as their candidates"] += 1
    for title in titles:
        into.add_entity(title)
    return mark._replace(candidates=titles)


def entity_of(reference: str, into: ReadJob, name: str | None = None) -> str | UnsetType | None:
    """Read a catalogue's id, a Wikidata id, a URL, or a word for NIL."""
    if reference in ("", "-"):
        return UNSET
    if _NIL.fullmatch(reference):
        return None
    if is_wikidata_id(reference) or title_in(reference) not in (None, reference):
        return into.title_for(reference, name)
    return into.title_of_id(reference, name)


def marked_thread(
    name: str,
    text: str,
    marks: Sequence[Mark],
    into: ReadJob,
    *,
    is_complete: bool,
    unit: Unit = "code points",
) -> Thread:
    """A text that loses a span is not complete, or a detector would learn that it is no mention."""
    spans = code_point_spans(text, marks, unit)
    if spans != [mark[:2] for mark in marks]:
        into.notes.guessed["documents whose offsets did not count code points"] += 1
    mentions: dict[Span, Mention] = {}
    for (start, end), mark in zip(spans, marks, strict=True):
        mention, words = mark._replace(start=start, end=end).mention(), text[start:end]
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
