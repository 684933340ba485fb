"""What the retrievers made of each candidate."""

import math
from collections.abc import Callable

import numpy as np

from db.common.records import Candidate
from linker.inputs.comparison import Comparison, Piece, Vector
from linker.inputs.features.definition import Feature, define
from linker.inputs.likeness import LABELS, NIL_LABELS, REMEMBERED, label_counts, likeness


def _candidates(mention: Comparison) -> list[Candidate]:
    return mention.example.mention.candidates


def _score(
    name: str, scale: Callable[[float], float] = float
) -> Callable[[Comparison], list[float]]:
    return lambda mention: [
        scale(candidate.scores.get(name, 0)) for candidate in _candidates(mention)
    ]


def _name_distance(mention: Comparison) -> list[float]:
    alike = map(likeness, _candidates(mention))
    return [0.0 if cosine is None else 1 - cosine for cosine in alike]


def _log_prior(candidate: Candidate) -> float:
    """The log of the prior. A fuzzy candidate is far behind, unless it has a similarity."""
    if candidate.prior:
        return math.log(candidate.prior) if likeness(candidate) is None else candidate.prior
    return -5.0 if likeness(candidate) is None else 0.0


def _context_cosines(mention: Comparison) -> Vector:
    """Compare the context with the descriptions of a catalogue's entries."""
    is_own = [likeness(candidate) is not None for candidate in _candidates(mention)]
    cosines: Vector = mention.vectors @ mention.known[Piece(mention.context)] * np.array(is_own)
    return cosines


def _share_of_labels(mention: Comparison) -> list[float]:
    counts = label_counts(_candidates(mention))
    return [count / (sum(counts) + 0.5) for count in counts[:-1]]


def _whole(mention: Comparison) -> Comparison:
    return mention


FEATURES = [
    Feature(
        "prior.belief",
        "prior",
        _candidates,
        lambda candidates: list(map(_log_prior, candidates)),
        start=1,
    ),
    Feature("name.unlikeness", "name", _whole, _name_distance, start=-20),
    Feature("context.suits_own", "context", _whole, _context_cosines, start=2),
    *define("name", _whole, near_letters=_score("letters"), near_meaning=_score("meaning")),
    *define(
        "context",
        _whole,
        named_nearby=_score("named in the words before", math.log1p),
        named=_score("named in post", math.log1p),
    ),
    *define("answers", _whole, named=_score("named in answers", math.log1p)),
    *define(
        "topics",
        _whole,
        named=_score("named in topics", math.log1p),
        linked=_score("linked in topics", math.log1p),
    ),
    *define("users", _whole, linked=_score("linked in users", math.log1p)),
    *define(
        "memory",
        _whole,
        labels=_score(LABELS, math.log1p),
        nil_labels=_score(NIL_LABELS, math.log1p),
        share=_share_of_labels,
        times_linked=_score("times linked", math.log1p),
        votes=_score("votes", lambda votes: math.log(votes + 1e-3)),
        near_letters=_score(f"{REMEMBERED}letters"),
        near_meaning=_score(f"{REMEMBERED}meaning"),
    ),
]
