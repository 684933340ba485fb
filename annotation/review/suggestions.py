"""Group the mentions that reviewers called NIL into likely new entities and aliases."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from rapidfuzz import fuzz, process

from db.common.errors import BadInputError, MissingStepError
from db.common.files import write_jsonl
from db.common.languages import base_keys
from db.common.names import name_key
from db.common.spreadsheets import write_table
from db.corpus.tasks import reviewed_thread_ids
from db.corpus.with_kb import Stores
from linker.model.assembly import plain_line

# One slip in a name of seven letters or more.
_MIN_SIMILARITY = 85
_EXAMPLE_MARGIN = 60
_RESPELLINGS = ("typo", "run together")


class Suggestion(Struct):
    """A line of an entity list. With a known `title`, it adds its aliases to that entity.

    The aliases repeat the title, so that its mentions are still found if someone changes it.
    """

    title: str
    id: str | None
    aliases: list[str]
    description: str
    suggested: int
    example: str


def _nil_mentions(stores: Stores) -> Iterator[tuple[str, str]]:
    """Yield each one's words, and the words round it."""
    for thread in stores.corpus.threads(reviewed_thread_ids(stores.corpus)):
        resolver = stores.resolver(thread)
        for revision in thread.revisions.values():
            for mention, opinion, *_ in resolver.resolve(revision, ["review"]).verdicts:
                if opinion.state == "nil":
                    (start, end), text = mention.span, revision.text
                    around = text[max(0, start - _EXAMPLE_MARGIN) : end + _EXAMPLE_MARGIN]
                    yield " ".join(text[start:end].split()), " ".join(around.split())


def _spelling_groups(counts: Counter[str], language: str) -> list[list[str]]:
    """The commonest spelling leads each group. Names with other digits are other things."""
    by_digits: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for name, _ in counts.most_common():
        groups = by_digits["".join(filter(str.isdigit, name))]
        keys = [key.replace(" ", "") for key in (name_key(name), *base_keys(name, language))]
        near = process.extractOne(
            keys[0], list(groups), scorer=fuzz.ratio, score_cutoff=_MIN_SIMILARITY
        )
        leader = next((key for key in keys if key in groups), near[0] if near else keys[0])
        groups.setdefault(leader, []).append(name)
    return [names for groups in by_digits.values() for names in groups.values()]


def suggest(stores: Stores) -> list[Suggestion]:
    mentions = list(_nil_mentions(stores))
    counts, examples = Counter(name for name, _ in mentions), dict(reversed(mentions))
    line = plain_line(stores.kb)
    found: dict[str, Suggestion] = {}
    for names in _spelling_groups(counts, stores.language):
        candidates, title = line.look_up(names[0]), names[0]
        respelled = [candidate.entity for candidate in candidates if candidate.via in _RESPELLINGS]
        if respelled and not any(candidate.prior for candidate in candidates):
            title = respelled[0]
        elif stores.kb and stores.kb.entities([title]):
            # The reviewers saw that entity, and said that this is another.
            title += " (new)"
        own_id = stores.entity_id(title)
        row = found.setdefault(title, Suggestion(title, own_id, [], "", 0, examples[names[0]]))
        row.aliases += names
        row.suggested += sum(counts[name] for name in names)
    return sorted(found.values(), key=lambda row: (-row.suggested, row.title))


def write_suggestions(stores: Stores, path: Path) -> list[Suggestion]:
    if path.suffix.lower() not in (".csv", ".jsonl"):
        raise BadInputError(f"{path} must end in .csv or .jsonl. Choose another --out.")
    # The file is there to be edited, so not even our own is replaced.
    if path.exists():
        raise BadInputError(f"{path} exists, and may hold your edits. Choose another --out.")
    if not (found := suggest(stores)):
        raise MissingStepError(
            "No mention is marked NIL. Review some threads, then run `qbuild review pull`."
        )
    if path.suffix.lower() == ".jsonl":
        write_jsonl(path, found)
    else:
        rows = (
            (row.title, row.id, "|".join(row.aliases), row.description, row.suggested, row.example)
            for row in found
        )
        write_table(path, Suggestion.__struct_fields__, rows)
    return found
