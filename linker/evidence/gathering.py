"""Embed what a thread holds, choose its telling texts, and lay the features out in groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from linker.evidence import features
from linker.evidence.features import Candidates, Columns
from linker.examples import Example, by_thread, describe, nearest
from linker.network import AuxTexts
from linker.settings import LinkerSettings
from linker.vectors import FrozenEncoder, Piece

MAX_NEIGHBOURS = 64


@dataclass
class Evidence:
    """features: [candidates, columns]; entities: [candidates, width]; mention: [width]."""

    features: Tensor
    entities: Tensor
    mention: Tensor
    aux: AuxTexts


def group_widths(settings: LinkerSettings) -> dict[str, int]:
    """Name the groups of features in use, in the order of their columns."""
    widths = {"prior": features.PRIOR_COLUMNS} if settings.prior else {}
    widths |= {"name": features.NAME_COLUMNS, "context": features.CONTEXT_COLUMNS}
    if settings.external_base:
        widths = {"base": features.BASE_COLUMNS}
    for kind in settings.scored_kinds:
        widths[kind] = features.TEXT_COLUMNS + features.NEIGHBOUR_COLUMNS * (kind == "answers")
    return widths


def _pieces(examples: Sequence[Example], settings: LinkerSettings) -> Iterator[Piece]:
    for example in examples:
        yield from (Piece(example.name.strip()), Piece(str(example.context())))
        yield features.mention_piece(example)
        yield from (Piece(describe(entity)) for entity in example.entities)
    for view in dict.fromkeys(example.view for example in examples):
        yield from map(Piece, view.passages)
        for kind in settings.read_kinds:
            yield from map(Piece, view.aux_texts(kind, in_passages=True))


def gather_evidence(
    examples: Sequence[Example], encoder: FrozenEncoder, settings: LinkerSettings
) -> list[Evidence]:
    """Return each example's evidence. The examples of one thread must stand together."""
    vectors = encoder.embed(_pieces(examples, settings))
    threads = [
        [Candidates(example, vectors, use_prior=settings.prior) for example in thread]
        for thread in by_thread(examples)
    ]
    mentions = [_Mention(thread, at, settings) for thread in threads for at in range(len(thread))]
    if settings.append_aux:
        vectors |= encoder.embed(Piece(mention.context) for mention in mentions)
    return [mention.evidence() for mention in mentions]


class _Mention:
    def __init__(self, thread: list[Candidates], position: int, settings: LinkerSettings) -> None:
        self.settings = settings
        self.candidates = thread[position]
        self.view = self.candidates.example.view
        self.neighbours = [thread[at] for at in nearest(len(thread), position, MAX_NEIGHBOURS)]
        self.pools: dict[str, list[str]] = {}
        self.aux: AuxTexts = {}
        for kind in settings.read_kinds:
            self.pools[kind] = self.view.aux_texts(kind, in_passages=True)
            self.aux[kind] = self.candidates.most_telling(self.pools[kind], settings.k)
        selected = [text for texts in self.aux.values() for text in texts]
        self.appended = selected if settings.append_aux else []
        self.context = " ".join([str(self.candidates.example.context()), *self.appended])

    def _columns(self, group: str) -> Columns:
        candidates = self.candidates
        match group:
            case "base":
                return candidates.base_columns()
            case "prior":
                return candidates.prior_columns()
            case "name":
                return candidates.name_columns()
            case "context":
                in_post = [n for n in self.neighbours if n.example.view is self.view]
                return [
                    *candidates.context_columns(self.context),
                    *candidates.text_columns(self.view.passages + self.appended, 3),
                    *candidates.neighbour_columns(in_post),
                ]
        columns = candidates.text_columns(self.pools[group], self.settings.k)
        if group == "answers":
            elsewhere = [n for n in self.neighbours if n.example.view is not self.view]
            columns += candidates.neighbour_columns(elsewhere)
        return columns

    def evidence(self) -> Evidence:
        columns = [each for group in group_widths(self.settings) for each in self._columns(group)]
        matrix = np.empty((len(self.candidates.titles), len(columns)), np.float32)
        for at, column in enumerate(columns):
            matrix[:, at] = column
        return Evidence(
            torch.from_numpy(matrix),
            torch.from_numpy(self.candidates.vectors).half(),
            torch.from_numpy(self.candidates.mention_vector).half(),
            self.aux,
        )
