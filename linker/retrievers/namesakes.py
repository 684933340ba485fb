"""Among a catalogue's many entities of one name, those that the thread or its tags speak of."""

import math
from collections import Counter
from collections.abc import Collection
from functools import lru_cache

from db.common.names import fold_words, name_key
from db.common.records import Candidate, Thread
from db.kb.store import KnowledgeBase

_MAX_NAMESAKES, _MAX_GUESSES = 2000, 10
_DESCRIPTION_CHARACTERS = 200
# Words this near the mention, such as its class or its maker, say most.
_NEARBY_CHARACTERS = 40

Weights = dict[str, dict[str, float]]


def _words(*texts: str) -> set[str]:
    return {word for text in texts for word in fold_words(text)}


class Namesakes:
    """A candidate has a score for each place that speaks of it. Code is read too."""

    def __init__(self, kb: KnowledgeBase, kinds: Collection[str]) -> None:
        self.kb, self.kinds = kb, kinds
        self._telling_words = lru_cache(maxsize=512)(self._weigh_words)

    def _weigh_words(self, key: str) -> Weights:
        """Give each namesake its words, weighted by how few of the others have them."""
        senses = self.kb.senses([key, key.rpartition(" ")[2]])
        meant = senses[key] or senses[key.rpartition(" ")[2]]
        titles = sorted({sense.title for sense in meant if sense.own})[:_MAX_NAMESAKES]
        words = {
            title: _words(title, entity.description[:_DESCRIPTION_CHARACTERS])
            for title, entity in (self.kb.entities(titles) if len(titles) > 1 else {}).items()
        }
        holders = Counter(word for own in words.values() for word in own)
        return {
            title: {word: math.log(len(words) / holders[word]) for word in sorted(words[title])}
            for title in sorted(words)
        }

    def _offers(self, name: str, places: dict[str, set[str]]) -> list[Candidate]:
        offers = []
        for title, weights in self._telling_words(name_key(name)).items():
            scores = {
                place: round(math.fsum(weights[word] for word in weights.keys() & words), 3)
                for place, words in places.items()
            }
            if any(scores.values()):
                offers.append(Candidate(title, 0.0, "namesakes", scores=_named(scores)))
        offers.sort(key=lambda offer: (-sum(offer.scores.values()), len(offer.entity)))
        return offers[:_MAX_GUESSES]

    def retrieve(self, thread: Thread) -> list[list[Candidate]]:
        by_post = [_words(post.text) for post in thread.posts]
        everywhere = Counter(word for words in by_post for word in words)
        topics = _words(*(topic.name for topic in thread.topics))
        found = []
        for post, own in zip(thread.posts, by_post, strict=True):
            if not post.mentions:
                continue
            others = {word for word, posts in everywhere.items() if posts > (word in own)}
            shared = {"answers": others, "topics": topics}
            places = {"post": own} | {kind: shared[kind] for kind in shared if kind in self.kinds}
            for mention in post.mentions:
                nearby = post.text[max(0, mention.start - _NEARBY_CHARACTERS) : mention.end]
                name = post.text[mention.start : mention.end]
                found.append(self._offers(name, {"the words before": _words(nearby)} | places))
        return found


def _named(scores: dict[str, float]) -> dict[str, float]:
    return {f"named in {place}": score for place, score in scores.items() if score}
