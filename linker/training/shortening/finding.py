"""Find the full names that have one certain page, and a shorter name for each."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from db.common.names import FUNCTION_WORDS, acronyms, name_key, without_qualifier
from db.common.records import Candidate, Post, Span, Thread
from db.kb.store import KnowledgeBase
from linker.retrievers.names import KnownNames
from linker.spans import longest_first, phrases, searchable
from linker.training.pretraining.silver import capitalised_runs

SURE_PRIOR = 0.9
# A phrase without capitals must be a link this often in the encyclopedia to be taken for a term.
MIN_LINK_PROBABILITY = 0.02


class Find(NamedTuple):
    """Every place where one post names an entity, and a shorter `name` to write there."""

    thread: str
    post: str
    entity: str
    spans: tuple[Span, ...]
    name: str


def _short_forms(name: str) -> list[str]:
    """The surname or head word, the first word and the acronym."""
    words = name.partition(" of ")[0].split()
    forms = [words[-1], words[0], *(letters.upper() for letters in sorted(acronyms(name)))]
    return [form for form in forms if len(form) > 1 and form.lower() not in FUNCTION_WORDS]


class FullNames:
    def __init__(self, kb: KnowledgeBase, look_up: Callable[[str], list[Candidate]]) -> None:
        self.kb, self.known = kb, KnownNames(kb)
        self.offered = lru_cache(maxsize=2**15)(lambda name: {c.entity for c in look_up(name)})
        self.sure_page = lru_cache(maxsize=2**15)(self._sure_page)

    def _sure_page(self, name: str) -> str | None:
        """The name must be the page's title or a redirect to it, and seldom mean anything else."""
        title, prior = next(((c.entity, c.prior) for c in self.known.find(name)), ("", 0.0))
        is_own = name_key(without_qualifier(title)) == name_key(name)
        is_sure = prior >= SURE_PRIOR and (is_own or self.kb.resolve(name) == title)
        return title if is_sure and self.kb.entities([title]) else None

    def _full_names(self, post: Post) -> dict[Span, str]:
        text, linked = searchable(post), {m.span: m.gold for m in post.mentions if m.gold}
        keys = {span: key for span, key in phrases(text, self.kb.language) if " " in key}
        probabilities = self.kb.link_probabilities(keys.values())
        known = [span for span, key in keys.items() if key in probabilities]
        pages = {}
        # A known name inside a longer run of capitals is a fragment of another name.
        for span in longest_first([*known, *capitalised_runs(text)], linked):
            name = text[span[0] : span[1]]
            first, last = name.split()[0], name.split()[-1]
            is_term = (probabilities.get(keys.get(span, "")) or 0) >= MIN_LINK_PROBABILITY
            is_name = first[0].isupper() and last[0].isupper()
            is_whole = span in known and FUNCTION_WORDS.isdisjoint([first.lower(), last.lower()])
            if is_whole and (is_name or is_term) and (page := self.sure_page(name)):
                pages[span] = page
        return pages | linked

    def finds(self, thread: Thread) -> Iterator[Find]:
        """The thread's mentions are its authors' links."""
        for post in thread.posts:
            places = defaultdict(list)
            for span, entity in sorted(self._full_names(post).items()):
                places[entity].append(span)
            for entity, spans in places.items():
                written = post.text[slice(*spans[0])]
                for name in _short_forms(written) if " " in written else ():
                    if entity in self.offered(name):
                        yield Find(thread.id, post.id, entity, tuple(spans), name)
