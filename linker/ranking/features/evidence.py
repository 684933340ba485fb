"""Embed a thread, select its auxiliary texts, and compute each mention's features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np
import torch
from torch import Tensor

from db.records import Candidate, overlaps
from linker.candidates.similarity import label_counts, name_similarity
from linker.encoders.vectors import Piece, Vector
from linker.ranking.examples import Example, Proposal, nearest
from linker.ranking.features.comparison import Comparison, Feature, Texts, mention_piece
from linker.settings import AuxKind, LinkerSettings

MAX_NEIGHBOURS = 64
# A span with a lower score is no context mention.
MIN_NEIGHBOUR_SCORE = 0.4
AuxTexts = dict[AuxKind, list[str]]
Embed = Callable[[Iterable[Piece]], dict[Piece, Vector]]


@dataclass
class Evidence:
    """What the feature ranker reads for one mention.

    `features` is [candidates, features], `entities` [candidates, width] and `mention` [width].
    `labels` counts the name's remembered labels for each candidate, and then for NIL. `nil_logit`
    is the logit of "none of these" before any training.
    """

    features: Tensor
    entities: Tensor
    mention: Tensor
    aux: AuxTexts
    labels: Tensor
    nil_logit: float


def _pieces(examples: Sequence[Example], settings: LinkerSettings) -> Iterator[Piece]:
    for example in examples:
        yield from (Piece(example.name.strip()), Piece(str(example.reading)))
        yield mention_piece(example)
        yield from (Piece(text, is_entity=True) for text in example.descriptions)
    for view in dict.fromkeys(example.view for example in examples):
        yield from map(Piece, view.passages)
        for kind in settings.read_kinds:
            yield from map(Piece, view.aux_texts(kind, in_passages=True))


def _is_usable_neighbour(other: Example, example: Example) -> bool:
    if not isinstance(other.mention, Proposal):
        return True
    is_rival = other.view is example.view and overlaps(other.mention.span, example.mention.span)
    return other.mention.score >= MIN_NEIGHBOUR_SCORE and not is_rival


def _attach_context(thread: Sequence[Comparison], settings: LinkerSettings) -> None:
    """Give each of a thread's mentions its neighbours, and the texts round its post."""
    for position, mention in enumerate(thread):
        near = (thread[at] for at in nearest(len(thread), position, MAX_NEIGHBOURS))
        mention.neighbours = [
            other for other in near if _is_usable_neighbour(other.example, mention.example)
        ]
    for view, in_post in groupby(thread, lambda mention: mention.example.view):
        pools = {"context": view.passages}
        pools |= {kind: view.aux_texts(kind, in_passages=True) for kind in settings.read_kinds}
        texts = {group: Texts(pool, thread[0].known) for group, pool in pools.items()}
        for mention in in_post:
            mention.texts = texts


def _append_to_context(mention: Comparison, aux: AuxTexts) -> None:
    selected = [text for texts in aux.values() for text in texts]
    mention.context = " ".join([mention.context, *selected])
    mention.texts = {"context": Texts(mention.example.view.passages + selected, mention.known)}


def _initial_nil_logit(candidates: Sequence[Candidate]) -> float:
    """Give 0 where the nearest name is hardly alike, and more where none is alike at all."""
    cosines = [
        1.0 if candidate.prior else name_similarity(candidate) or 0.15 for candidate in candidates
    ]
    return max(-2.5, 20 * (0.35 - max(cosines)))


def _evidence(mention: Comparison, aux: AuxTexts, features: Sequence[Feature]) -> Evidence:
    subjects = {make: make(mention) for make in {feature.subject for feature in features}}
    matrix = np.zeros((len(mention.profiles), len(features)), np.float32)
    for column, feature in enumerate(features):
        if (subject := subjects[feature.subject]) is not None:
            matrix[:, column] = feature.value(subject)
    entities, vector = (
        torch.from_numpy(v).half() for v in (mention.vectors, mention.mention_vector)
    )
    candidates = mention.example.mention.candidates
    labels = torch.tensor(label_counts(candidates), dtype=torch.float32)
    return Evidence(
        torch.from_numpy(matrix), entities, vector, aux, labels, _initial_nil_logit(candidates)
    )


def gather_evidence(
    examples: Sequence[Example], embed: Embed, settings: LinkerSettings, features: Sequence[Feature]
) -> list[Evidence]:
    """Compute the features of all but the context mentions. A thread's must stand together."""
    vectors = embed(_pieces(examples, settings))
    mentions = [Comparison(example, vectors, settings) for example in examples]
    circle = attrgetter("example.thread" if "answers" in settings.read_kinds else "example.view")
    for _, together in groupby(mentions, lambda mention: id(circle(mention))):
        _attach_context(list(together), settings)
    mentions = [mention for mention in mentions if not mention.example.is_context_mention]
    selections = [{k: m.select_texts(m.texts[k]) for k in settings.read_kinds} for m in mentions]
    pairs = list(zip(mentions, selections, strict=True))
    if settings.append_aux:
        for mention, aux in pairs:
            _append_to_context(mention, aux)
        vectors |= embed(Piece(mention.context) for mention in mentions)
    return [_evidence(mention, aux, features) for mention, aux in pairs]
