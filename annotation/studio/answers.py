"""Read one annotation: from regions of a task's text to opinions on spans of posts."""

import re
from collections.abc import Mapping
from typing import Any

import regex

from annotation.studio.choices import OTHER_PAGE, STATE_CHOICES, choice_for, title_of
from annotation.studio.remote import Annotation
from annotation.studio.screen.content import with_stand_ins
from annotation.studio.typed import typed_title
from db.common.names import name_key
from db.common.records import Span, overlaps
from db.common.titles import parse_url
from db.corpus.layout import Layout, Place, Segment
from db.corpus.verdicts import NOT_A_MENTION, Opinion
from db.corpus.with_kb import Stores
from linker.spans import whole_words

UNDECIDED = Opinion("undecided")
MAX_TYPED_CHARACTERS = 200
_JOINS_PREFIXES = regex.compile(r"[\p{Hebrew}\p{Arabic}]")
_STATES = {choice: state for state, choice in STATE_CHOICES.items()}


def _fits(span: Span, segment: Segment) -> bool:
    """A drag may take along the line end before a post, and the two after it."""
    first, last = segment.in_task
    return first - 1 <= span[0] and span[1] <= last + 2


def _letters(text: str) -> str:
    """Label Studio escapes line ends in the words that it quotes."""
    return re.sub(r"\\n|[\W\U00010000-\U0010ffff]", "", text)


def _is_quote_of(quoted: str, name: str) -> bool:
    """A styled letter is quoted as itself, as a mask, or as the plain letter in its place."""
    return _letters(quoted) in (_letters(name), _letters(with_stand_ins(name)))


class Answer:
    """`opinions` become labels. `problems` are what a person should look at again.

    `typed` has the words that were given in place of a page, and named none.
    """

    def __init__(
        self,
        annotation: Annotation,
        layout: Layout,
        texts: Mapping[str, str],
        stores: Stores,
        *,
        decides_all: bool,
    ) -> None:
        self.layout, self.texts, self.stores = layout, texts, stores
        self.opinions: dict[Place, Opinion] = {}
        self.typed: dict[Place, str] = {}
        self.problems: list[str] = []
        self.lost_regions: set[str] = set()
        results = annotation.result or []
        # That screen always shows the pre-links, and its boundaries are meant to the letter.
        self._is_from_own_screen = any("edited_at" in (r.get("meta") or {}) for r in results)
        typed = {
            r.get("id"): " ".join(r["value"]["text"])
            for r in results
            if r.get("type") == "textarea"
        }
        settled = {f"c{at}" for at in range(len(layout.settled))}
        regions = [r for r in results if r.get("type") == "labels" and r.get("id") not in settled]
        self._choices = {region.get("id"): region["value"].get("labels") for region in regions}
        for region in regions:
            self._add_region(region, typed.get(region.get("id"), ""))
        self._check_overlaps()
        ours = {f"p{at}" for at in range(len(layout.proposals))}
        is_prelinked = annotation.parent_prediction or ours.intersection(self._choices)
        saw_prelinks = self._is_from_own_screen or bool(is_prelinked)
        if ours and not saw_prelinks:
            self.problems.append(
                "the task may have opened without its pre-links; they stay undecided"
            )
        self._add_removed(saw_prelinks=saw_prelinks, decides_all=decides_all)

    def _add_region(self, region: Mapping[str, Any], typed: str) -> None:
        value = region["value"]
        place = self._place(int(value["start"]), int(value["end"]))
        if place is None:
            self.lost_regions.add(region.get("id", ""))
            return
        name = self.texts[place[0]][place[1] : place[2]]
        if isinstance(quoted := value.get("text"), str) and not _is_quote_of(quoted, name):
            self.problems.append(
                f"the offsets of {quoted!r} do not match its words, so it is left out"
            )
            self.lost_regions.add(region.get("id", ""))
            return
        is_exact = self._is_from_own_screen or _JOINS_PREFIXES.search(name)
        if not is_exact and all(place != proposal.place for proposal in self.layout.proposals):
            place = (place[0], *whole_words(self.texts[place[0]], place[1:]))
            name = self.texts[place[0]][place[1] : place[2]]
        choices = [] if self._is_carried_over(region, name) else value.get("labels")
        opinions = {self._opinion(name, choice, typed) for choice in choices or ["OPEN"]}
        if typed and opinions == {UNDECIDED}:
            self.typed[place] = typed[:MAX_TYPED_CHARACTERS]
        if place in self.opinions:
            opinions.add(self.opinions[place])
        if len(opinions) > 1:
            opinions -= {NOT_A_MENTION}
        if len(opinions) > 1:
            self.problems.append(f"{name!r} has several links")
        self.opinions[place] = opinions.pop() if len(opinions) == 1 else UNDECIDED

    def _is_carried_over(self, region: Mapping[str, Any], name: str) -> bool:
        """Selecting other words while a mention is open gives them its page, unasked."""
        slot = re.fullmatch(r"m(\d+)", str(region.get("from_name")))
        if not slot or re.fullmatch(r"p\d+", str(region.get("id"))):
            return False
        owner = self.layout.proposals[int(slot[1])]
        words = self.texts.get(owner.revision, "")[owner.start : owner.end]
        inherited = ([choice_for(owner.state, owner.entity)], self._choices.get(f"p{slot[1]}"))
        return name_key(name) != name_key(words) and region["value"].get("labels") in inherited

    def _place(self, start: int, end: int) -> Place | None:
        """Find a region in its post, without the spaces that were dragged along."""
        touched = [part for part in self.layout.segments if overlaps((start, end), part.in_task)]
        if any(segment.revision not in self.texts for segment in touched):
            return None
        if len(touched) != 1 or not _fits((start, end), touched[0]):
            self.problems.append(
                f"the span {start}-{end} runs across two posts or a heading, and is left out"
            )
            return None
        [segment] = touched
        shift = segment.start - segment.offset
        first, last = max(segment.start, start + shift), min(segment.end, end + shift)
        marked = self.texts[segment.revision][first:last]
        if not segment.open:
            self.problems.append(f"{marked!r} is in the repeated question, and is left out")
            return None
        first += len(marked) - len(marked.lstrip())
        return (segment.revision, first, first + len(marked.strip())) if marked.strip() else None

    def _opinion(self, name: str, choice: str, typed: str) -> Opinion:
        if choice in _STATES:
            if _STATES[choice] == "undecided":
                self.problems.append(f"{name!r} was left undecided; push asks again")
            return Opinion(_STATES[choice])
        title = typed_title(typed, self.stores) if choice == OTHER_PAGE else title_of(choice)
        if title is None:
            self.problems.append(
                f"{name!r} has {typed or choice!r}, which names no article; push asks again"
            )
            return UNDECIDED
        title, kb = self.stores.current_title(title), self.stores.kb
        if kb and kb.is_disambiguation(title):
            self.problems.append(f"{name!r} links to the disambiguation page {title!r}")
            return UNDECIDED
        if choice == OTHER_PAGE and parse_url(typed) and not (kb and kb.entities([title])):
            self.problems.append(
                f"{name!r} links to {title!r}, which the knowledge base lacks; it is kept"
            )
        return Opinion("linked", title)

    def _check_overlaps(self) -> None:
        kept = sorted(
            place for place, opinion in self.opinions.items() if opinion.state in ("linked", "nil")
        )
        for at, first in enumerate(kept):
            for second in kept[at + 1 :]:
                if second[0] != first[0] or second[1] >= first[2]:
                    break
                self.opinions[first] = self.opinions[second] = UNDECIDED
                self.problems.append(
                    f"{self.texts[first[0]][first[1] : max(first[2], second[2])]!r} is marked twice"
                )

    def _add_removed(self, *, saw_prelinks: bool, decides_all: bool) -> None:
        """A deleted pre-link is not a mention. One whose boundary moved needs no label."""
        marked = list(self.opinions)
        for at, proposal in enumerate(self.layout.proposals):
            span = (proposal.start, proposal.end)
            moved = any(r == proposal.revision and overlaps(span, (a, b)) for r, a, b in marked)
            if proposal.revision in self.texts and (decides_all or not moved):
                is_deleted = saw_prelinks and f"p{at}" not in self.lost_regions
                self.opinions.setdefault(proposal.place, NOT_A_MENTION if is_deleted else UNDECIDED)
