"""Tell how near two names are in meaning: a frozen encoder, and a small map that is learned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from linker.inputs.comparison import Piece, Vector
from linker.networks.vectors import FrozenEncoder


@dataclass
class NameEncoder:
    """Embeds names. An index holds the frozen vectors, so training `adapter` leaves it valid."""

    frozen: FrozenEncoder
    adapter: torch.Tensor | None = None

    def _embed(self, names: Sequence[str], *, is_entity: bool) -> Vector:
        # A cased encoder puts a name in capitals far from the same name in lower case.
        pieces = [Piece(name.casefold(), is_entity=is_entity) for name in names]
        vectors = self.frozen.embed(pieces)
        return np.stack([vectors[piece] for piece in pieces])

    def listed(self, names: Sequence[str]) -> Vector:
        return self._embed(names, is_entity=True)

    def written(self, names: Sequence[str]) -> Vector:
        return self._embed(names, is_entity=False)

    def compare(self, written: str, listed: Vector) -> Vector:
        """Give the cosine of a written name with each of some listed ones."""
        vectors = np.concatenate([self.written([written]), listed])
        if self.adapter is not None:
            vectors += (torch.from_numpy(vectors) @ self.adapter).numpy()
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        cosines: Vector = (vectors[1:] * vectors[0]).sum(1)
        return cosines
