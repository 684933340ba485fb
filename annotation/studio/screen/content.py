"""One task: its text and regions, and what either screen needs to know of each mention."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from annotation.studio.choices import choice_for
from db.common.entity_cards import Card
from db.common.names import name_key
from db.common.records import MAX_CANDIDATES, Span, overlaps
from db.corpus.layout import LabelState, Layout, Proposal
from db.corpus.stored_threads import StoredThread

# A pre-link that is less likely than this stands out.
SURE_CONFIDENCE = 0.7
_TITLE_CHARACTERS = 220
# Label Studio's own text miscounts these characters, so it gets one stand-in for each.
_MISCOUNTED = re.compile("[\0\U00010000-\U0010ffff]")
_STATE_WORDS: dict[LabelState, str] = {
    "nil": "NIL",
    "rejected": "Not a mention",
    "undecided": "Undecided",
}


class Asked(Struct):
    """A proposal in the task's text. `notes` say who said what of it before.

    `name` is the same for all spellings of one name.
    """

    span: Span
    name: str
    candidates: list[str]
    is_uncertain: bool
    notes: list[tuple[str, str]]


def _stand_in(match: re.Match[str]) -> str:
    plain = unicodedata.normalize("NFKC", match[0])
    return plain if len(plain) == 1 and not _MISCOUNTED.match(plain) else "▫"


def with_stand_ins(text: str) -> str:
    return _MISCOUNTED.sub(_stand_in, text)


class TaskContent:
    def __init__(self, thread: StoredThread, layout: Layout) -> None:
        self.thread, self.layout, self._revisions = thread, layout, thread.revisions
        texts = {key: revision.text for key, revision in self._revisions.items()}
        # A forgotten user's post is gone, and blanks keep the others in their places.
        self.text = "".join(
            segment.heading
            + texts.get(segment.revision, "")[segment.start : segment.end].ljust(
                segment.end - segment.start
            )
            for segment in layout.segments
        )
        self.plain_text = with_stand_ins(self.text)
        self._listed = {
            (key, *mention.span): mention.candidates
            for key, revision in self._revisions.items()
            for mention in revision.mentions
        }
        self.asked = list(map(self._ask, layout.proposals))

    @property
    def titles(self) -> set[str]:
        settled = {proposal.entity for proposal in self.layout.settled if proposal.entity}
        return settled.union(*(asked.candidates for asked in self.asked))

    def _span(self, proposal: Proposal) -> Span:
        shift = next(
            s.offset - s.start
            for s in self.layout.open_segments
            if s.revision == proposal.revision and s.start <= proposal.start < s.end
        )
        return proposal.start + shift, proposal.end + shift

    def _rivals(self, proposal: Proposal) -> list[Proposal]:
        """The other boundaries that reviewers gave the same words."""
        others = (
            other for other in self.layout.proposals if other.answers and other is not proposal
        )
        return [other for other in others if overlaps(self._span(other), self._span(proposal))]

    def _notes(self, proposal: Proposal) -> Iterator[tuple[str, str]]:
        instead = {
            who: f"{entity or _STATE_WORDS[state]}, on “{self.text[slice(*self._span(rival))]}”"
            for rival in self._rivals(proposal)
            for who, state, entity in rival.answers
            if state != "rejected"
        }
        for who, state, entity in proposal.answers:
            yield who, (state == "rejected" and instead.get(who)) or entity or _STATE_WORDS[state]
        if proposal.typed:
            yield "Asked for", proposal.typed

    def _ask(self, proposal: Proposal) -> Asked:
        by_source = self._listed.get(proposal.place, {})
        ranked = list(by_source.get("prefill") or by_source.get("imported", []))
        if proposal.state == "undecided":
            # A model's order would tell a blind reviewer what it chose.
            ranked.sort(key=lambda candidate: -candidate.prior)
        answers = (
            answer for marked in (proposal, *self._rivals(proposal)) for answer in marked.answers
        )
        chosen = filter(None, [proposal.entity, *(entity for *_, entity in answers)])
        titles = dict.fromkeys([*chosen, *proposal.offers, *(found.entity for found in ranked)])
        is_doubtful = proposal.state == "undecided" or proposal.confidence < SURE_CONFIDENCE
        start, end = self._span(proposal)
        return Asked(
            (start, end),
            name_key(self.text[start:end]),
            list(titles)[:MAX_CANDIDATES],
            is_doubtful and proposal.state != "rejected",
            list(self._notes(proposal)),
        )

    def _region(self, name: str, control: str, proposal: Proposal) -> dict[str, Any]:
        start, end = self._span(proposal)
        labels = [choice_for(proposal.state, proposal.entity)]
        value = {"start": start, "end": end, "text": self.plain_text[start:end], "labels": labels}
        return {
            "id": name,
            "from_name": control,
            "to_name": "text",
            "type": "labels",
            "value": value,
        }

    def regions(self, slots: int) -> list[dict[str, Any]]:
        """The first `slots` proposals have a list of choices of their own."""
        proposed = [
            self._region(f"p{at}", f"m{at}" if at < slots else "new", proposal)
            for at, proposal in enumerate(self.layout.proposals)
        ]
        settled = enumerate(self.layout.settled)
        return proposed + [
            self._region(f"c{at}", "new", each) | {"readonly": True} for at, each in settled
        ]

    def listing(self) -> dict[str, Any]:
        """The columns of the task list."""
        mentions = [proposal for proposal in self.layout.proposals if proposal.state != "rejected"]
        doubts = [
            1 if proposal.state == "undecided" else 1 - proposal.confidence for proposal in mentions
        ]
        return {
            "title": self.thread.title[:_TITLE_CHARACTERS],
            "topics": " · ".join(topic.name for topic in self.thread.topics),
            "mentions": len(mentions),
            "uncertainty": round(sum(doubts) / max(1, len(doubts)), 2),
        }

    def _code(self) -> Iterator[Span]:
        for segment in self.layout.segments:
            revision, shift = self._revisions.get(segment.revision), segment.offset - segment.start
            for start, end in revision.code if revision else ():
                if overlaps((start, end), (segment.start, segment.end)):
                    yield max(start, segment.start) + shift, min(end, segment.end) + shift

    def for_own_screen(self, cards: Mapping[str, Card]) -> dict[str, Any]:
        """`addon/task.js` reads this."""
        return {
            "text": self.text.replace("\0", "▫") if self.text != self.plain_text else None,
            "posts": [
                {
                    "heading": segment.heading.strip("\n━ "),
                    "span": segment.in_task,
                    "open": segment.open,
                }
                for segment in self.layout.segments
            ],
            "code": list(self._code()),
            "asked": self.asked,
            "cards": [cards[title] for title in sorted(self.titles)],
        }
