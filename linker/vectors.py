"""Vectors from a frozen encoder, each computed once and kept in the user's cache folder."""

import hashlib
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from db.cache import cache_folder
from linker.encoders import Encoder

Vector = NDArray[np.float32]

MAX_TOKENS = 128


class Piece(NamedTuple):
    """A text to embed. With offsets, only the tokens between them are averaged."""

    text: str
    start: int = 0
    end: int = 0


class FrozenEncoder:
    """Not a torch module, which keeps its weights out of optimisers and checkpoints."""

    def __init__(self, name: str, *, mixed_precision: bool) -> None:
        self.encoder = Encoder(name, mixed_precision=mixed_precision).eval().requires_grad_(False)

    @cached_property
    def fingerprint(self) -> str:
        """Names the weights and not their source, so that a saved model shares the cache."""
        digest = hashlib.sha256(f"1 {self.encoder.mixed_precision}".encode())
        for name, weights in self.encoder.named_parameters():
            if "pooler" not in name:
                digest.update(weights.cpu().numpy().tobytes())
        return digest.hexdigest()[:24]

    def embed(self, pieces: Iterable[Piece]) -> dict[Piece, Vector]:
        """Return a unit vector for each piece."""
        keys = {piece: hashlib.sha256(repr(tuple(piece)).encode()).digest() for piece in pieces}
        path = cache_folder("vectors") / f"{self.fingerprint}.db"
        with closing(sqlite3.connect(path, timeout=600)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            stored = {
                piece: row[0]
                for piece, key in keys.items()
                for row in cache.execute("SELECT vector FROM vectors WHERE key = ?", (key,))
            }
            fresh = self._compute([piece for piece in keys if piece not in stored])
            with cache:
                rows = ((keys[piece], vector) for piece, vector in fresh.items())
                cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        return {
            piece: np.frombuffer(vector, np.float16).astype(np.float32)
            for piece, vector in (stored | fresh).items()
        }

    def _compute(self, pieces: Sequence[Piece]) -> dict[Piece, bytes]:
        ordered = sorted(pieces, key=lambda piece: len(piece.text))
        size = 32 if self.encoder.device.type == "cpu" else 256
        computed: dict[Piece, bytes] = {}
        for start in range(0, len(ordered), size):
            batch = ordered[start : start + size]
            computed |= {
                piece: vector.tobytes()
                for piece, vector in zip(batch, self._pool(batch), strict=True)
            }
        return computed

    @torch.inference_mode()
    def _pool(self, batch: Sequence[Piece]) -> NDArray[np.float16]:
        encoded = self.encoder.tokenizer(
            [piece.text for piece in batch],
            truncation=True,
            max_length=min(MAX_TOKENS, self.encoder.max_tokens),
            return_offsets_mapping=True,
            split_special_tokens=True,
        )
        inside = [
            [begin < piece.end and end > piece.start for begin, end in offsets]
            for piece, offsets in zip(batch, encoded["offset_mapping"], strict=True)
        ]
        present = self.encoder.pad(encoded["attention_mask"])
        chosen = self.encoder.pad(inside)
        weights = torch.where(chosen.any(1, keepdim=True).bool(), chosen, present)
        states = self.encoder(self.encoder.pad_ids(encoded["input_ids"]), attention_mask=present)
        summed = (states * weights[..., None]).sum(1)
        return torch.nn.functional.normalize(summed, dim=-1).half().cpu().numpy()
