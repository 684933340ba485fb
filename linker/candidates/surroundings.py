"""Entities that a name's surroundings point to: its full form, other mentions, and the topics.

Each candidate's `via` is the place where it was found, so that a ranker which must not read the
answers or the topics can leave it out.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from db.records import Candidate, Post, Thread
from db.text.names import acronyms, is_acronym, name_key, spellings_out, without_qualifier
from linker.candidates.by_name import fuzzy_candidates
from linker.text.words import stems

_CAPITALISED_RUN = re.compile(r"\b[A-Z][\w.'’-]*(?: [A-Z][\w'’-]*\.?){1,3}")
_MAX_FUZZY = 3
# These bound the work for one mention, however long its thread is.
_MAX_LONGER_NAMES = 8
_SEARCHED_CHARACTERS = 20_000


class _Place:
    """The names in some texts, by each of their words."""

    def __init__(self, via: str, names: Iterable[str], text: str) -> None:
        self.via, self.text, self._mentioned = via, text[:_SEARCHED_CHARACTERS], names

    @cached_property
    def names(self) -> dict[str, list[str]]:
        by_word = defaultdict(list)
        # "President Abraham Lincoln" also offers "Abraham Lincoln".
        runs = [run.split() for run in _CAPITALISED_RUN.findall(self.text)]
        endings = (" ".join(run[start:]) for run in runs for start in range(len(run) - 1))
        for name in dict.fromkeys([*self._mentioned, *endings]):
            for word in stems(name) if " " in name else ():
                by_word[word].append(name)
        return by_word

    def longer_forms(self, name: str) -> list[str]:
        words = stems(name)
        longer = [
            form for form in self.names.get(min(words, default=""), ()) if words < stems(form)
        ]
        spelled = spellings_out(name, self.text) if is_acronym(name) else []
        return (spelled + longer)[:_MAX_LONGER_NAMES]


def _names(post: Post) -> list[str]:
    return [post.text[mention.start : mention.end] for mention in post.mentions]


def _fits(name: str, title: str) -> bool:
    is_short = name_key(name.removesuffix("s")) in acronyms(without_qualifier(title))
    return is_short or not stems(name).isdisjoint(stems(title))


class Surroundings:
    """Retrieves what a longer form of the name means, in the post, the thread or its topics."""

    def __init__(self, look_up: Callable[[str], list[Candidate]], kinds: Collection[str]) -> None:
        self.look_up, self.kinds = look_up, kinds

    def retrieve(self, thread: Thread) -> list[list[Candidate]]:
        topics = [topic.name.replace("-", " ") for topic in thread.topics]
        shared = [
            _Place("answers", thread.names(), "\n".join(post.text for post in thread.posts)),
            _Place("topics", topics, "\n".join(topics)),
        ]
        shared = [place for place in shared if place.via in self.kinds]
        offers = []
        for post in filter(lambda post: post.mentions, thread.posts):
            places = [_Place("post", _names(post), post.text), *shared]
            for name, mention in zip(_names(post), post.mentions, strict=True):
                offers.append(self._offers(name, places, mention.candidates))
        return offers

    def _offers(self, name: str, places: list[_Place], known: list[Candidate]) -> list[Candidate]:
        listed = {candidate.entity for candidate in known if candidate.prior}
        new: list[Candidate] = []
        for place in places:
            meant = (
                candidate
                for form in place.longer_forms(name)
                for candidate in self.look_up(form)[:2]
            )
            titles = [candidate.entity for candidate in meant if candidate.entity not in listed]
            new += fuzzy_candidates((title for title in titles if _fits(name, title)), place.via)
            listed.update(titles)
        return new[:_MAX_FUZZY]
