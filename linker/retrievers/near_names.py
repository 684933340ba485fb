"""Compare what someone wrote with many names, by letters and by meaning."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from db.common.batches import batched
from db.common.names import fold_words
from db.kb.own_names import OwnNames
from db.kb.store import KnowledgeBase
from linker.inputs.likeness import blend
from linker.retrievers.letters import letter_likeness, numbers_differ
from linker.retrievers.vector_index import LetterIndex, VectorIndex

if TYPE_CHECKING:
    from linker.networks.name_encoder import NameEncoder

MAX_INDEXED_DESCRIPTIONS = 20_000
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
    """Searches a list of names by letters and by embedding.

    The indexes are opened when first needed. Given a `folder`, they are kept there.
    """

    def __init__(self, names: Names, encoder: "NameEncoder | None", folder: Path | None) -> None:
        self.names, self.encoder, self.folder = names, encoder, folder
        self._nearest: dict[str, list[int]] = {}

    def _texts(self, ids: Sequence[int]) -> list[str]:
        texts = self.names.texts(ids)
        return [texts[number] for number in ids]

    @cached_property
    def by_letters(self) -> LetterIndex:
        return LetterIndex(
            self.names.ids(), self._texts, self.folder and self.folder / "letters.npz"
        )

    @cached_property
    def by_meaning(self) -> VectorIndex:
        encoder = self.encoder
        assert encoder
        path = self.folder and self.folder / f"{encoder.frozen.fingerprint}.npz"
        return VectorIndex(self.names.ids(), lambda ids: encoder.listed(self._texts(ids)), path)

    def nearest(self, queries: Collection[str]) -> dict[str, list[int]]:
        """Give the ids of the names that are worth comparing with each query."""
        if len(self._nearest) > 2**12:
            self._nearest.clear()
        for new in batched(
            [query for query in dict.fromkeys(queries) if query not in self._nearest]
        ):
            ids = [self.by_letters.nearest(query, _NEAREST) for query in new]
            if self.encoder:
                more = self.by_meaning.nearest(self.encoder.written(new), _NEAREST)
                ids = [
                    by_letters + by_meaning
                    for by_letters, by_meaning in zip(ids, more, strict=True)
                ]
            self._nearest |= zip(new, ids, strict=True)
        return {query: self._nearest[query] for query in queries}

    def compare(self, query: str, ids: Iterable[int]) -> dict[int, Likeness]:
        """Score those of the names that are indexed."""
        texts = self.names.texts(filter(self.by_letters.__contains__, ids))
        cosines = []
        if self.encoder and texts:
            cosines = self.encoder.compare(query, self.by_meaning.vectors(list(texts))).tolist()
        similarities = {}
        for at, (number, text) in enumerate(texts.items()):
            weight = _OTHER_NUMBER_WEIGHT if numbers_differ(query, text) else 1.0
            # The same words mean the same, whatever an encoder makes of their accents.
            is_same = fold_words(query) == fold_words(text)
            meaning = (1.0 if is_same else weight * cosines[at]) if cosines else None
            similarities[number] = Likeness(weight * letter_likeness(query, text), meaning)
        return similarities


class _CatalogueNames(OwnNames):
    def ids(self) -> list[int]:
        """Descriptions are most of an encoder's work, so only a small catalogue's are indexed."""
        [(descriptions,)] = self.kb.query("SELECT count(*) FROM own_names WHERE NOT is_name")
        if descriptions <= MAX_INDEXED_DESCRIPTIONS:
            return super().ids()
        return [number for (number,) in self.kb.query("SELECT id FROM own_names WHERE is_name")]


def near_own_names(kb: KnowledgeBase, encoder: "NameEncoder | None") -> NearNames:
    """Make the search over a knowledge base's catalogue. Nothing is read until it is used."""
    return NearNames(_CatalogueNames(kb), encoder, kb.path.with_name(f"{kb.path.name}.index"))
