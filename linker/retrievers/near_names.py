"""Compare what someone wrote with many names, by letters and by meaning."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from db.common.batches import batched
from db.kb.own_names import OwnNames
from db.kb.store import KnowledgeBase
from linker.inputs.comparison import Vector
from linker.inputs.likeness import blend
from linker.retrievers.letters import letter_likeness, letter_vectors, numbers_differ

if TYPE_CHECKING:
    from linker.networks.name_encoder import NameEncoder
    from linker.retrievers.vector_index import VectorIndex

_NEAREST = 64
_OTHER_NUMBER_WEIGHT = 0.3


class Names(Protocol):
    def ids(self) -> list[int]: ...

    def texts(self, ids: Iterable[int]) -> dict[int, str]: ...


class Likeness(NamedTuple):
    """Two cosines. Without an encoder, there is no `meaning`."""

    letters: float
    meaning: float | None = None

    @property
    def blended(self) -> float:
        return blend(self.letters, self.meaning)

    def best_with(self, other: "Likeness") -> "Likeness":
        meanings = [cosine for cosine in (self.meaning, other.meaning) if cosine is not None]
        return Likeness(max(self.letters, other.letters), max(meanings, default=None))

    def scores(self, prefix: str = "") -> dict[str, float]:
        known = {name: cosine for name, cosine in self._asdict().items() if cosine is not None}
        return {prefix + name: round(cosine, 3) for name, cosine in known.items()}


def best_by_title(
    likenesses: Mapping[int, Likeness], titles_of: Callable[[int], Iterable[str]]
) -> dict[str, Likeness]:
    """Give each entity the best scores of its names. The nearest entity comes first."""
    best: dict[str, Likeness] = {}
    for number, likeness in likenesses.items():
        for title in titles_of(number):
            best[title] = likeness.best_with(best[title]) if title in best else likeness
    return dict(sorted(best.items(), key=lambda pair: (-pair[1].blended, len(pair[0]), pair[0])))


class NearNames:
    """The indexes are opened when first needed. Given a `folder`, they are kept there."""

    def __init__(self, names: Names, encoder: "NameEncoder | None", folder: Path | None) -> None:
        self.names, self.encoder, self.folder = names, encoder, folder
        self._nearest: dict[str, list[int]] = {}

    def _index(self, name: str, embed: Callable[[Sequence[str]], Vector]) -> "VectorIndex":
        from linker.retrievers.vector_index import VectorIndex

        def embed_ids(ids: Sequence[int]) -> Vector:
            texts = self.names.texts(ids)
            return embed([texts[number] for number in ids])

        return VectorIndex(self.names.ids(), embed_ids, self.folder and self.folder / name)

    @cached_property
    def by_letters(self) -> "VectorIndex":
        return self._index("letters.faiss", letter_vectors)

    @cached_property
    def by_meaning(self) -> "VectorIndex":
        assert self.encoder
        return self._index(f"{self.encoder.frozen.fingerprint}.faiss", self.encoder.listed)

    def nearest(self, queries: Collection[str]) -> dict[str, list[int]]:
        """Give the ids of the names that are worth comparing with each query."""
        if len(self._nearest) > 2**12:
            self._nearest.clear()
        for new in batched(
            [query for query in dict.fromkeys(queries) if query not in self._nearest]
        ):
            found = self.by_letters.nearest(letter_vectors(new), _NEAREST)
            if self.encoder:
                more = self.by_meaning.nearest(self.encoder.written(new), _NEAREST)
                found = [own + others for own, others in zip(found, more, strict=True)]
            self._nearest |= zip(new, found, strict=True)
        return {query: self._nearest[query] for query in queries}

    def compare(self, query: str, ids: Iterable[int]) -> dict[int, Likeness]:
        texts = self.names.texts(ids)
        cosines = []
        if self.encoder and texts:
            cosines = self.encoder.compare(query, self.by_meaning.vectors(list(texts))).tolist()
        found = {}
        for at, (number, text) in enumerate(texts.items()):
            weight = _OTHER_NUMBER_WEIGHT if numbers_differ(query, text) else 1.0
            meaning = weight * cosines[at] if cosines else None
            found[number] = Likeness(weight * letter_likeness(query, text), meaning)
        return found


def near_own_names(kb: KnowledgeBase, encoder: "NameEncoder | None") -> NearNames:
    """Nothing is read until it is searched."""
    return NearNames(OwnNames(kb), encoder, kb.path.with_name(f"{kb.path.name}.index"))
