"""A model, as the parts that it has learned. This file needs no torch."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from linker.model.card import ModelCard
from linker.pipeline import Ranker
from linker.rankers.prior import PriorRanker

if TYPE_CHECKING:
    from linker.detectors.trained import DetectorNetwork


@dataclass
class Model:
    """With no part given it is the prior. Only a model from a folder has a `card`."""

    ranker: Ranker = field(default_factory=PriorRanker)
    card: ModelCard | None = None
    detector: "DetectorNetwork | None" = None
