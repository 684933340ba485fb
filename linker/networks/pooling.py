"""How an encoder's makers turn a text into one vector: their prefixes, and their way to pool."""

from pathlib import Path
from typing import Any

from torch import Tensor
from transformers.utils.hub import cached_file

from db.common.files import read_json, write_json
from linker.networks.revisions import revision_of

_POOLING_FILE, _PROMPTS_FILE = "1_Pooling/config.json", "config_sentence_transformers.json"


def _config(name: str, file: str) -> dict[str, Any]:
    path = cached_file(
        name,
        file,
        revision=revision_of(name),
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return read_json(Path(path), dict) if path else {}


class Pooler:
    """Pools token states as the encoder's sentence-transformers files say, or else by the mean."""

    def __init__(self, name: str, width: int) -> None:
        self.way = _config(name, _POOLING_FILE)
        self.prompts: dict[str, str] = _config(name, _PROMPTS_FILE).get("prompts") or {}
        flags = [key for key, on in self.way.items() if key.startswith("pooling_mode_") and on]
        self._module = None
        if self.way.get("pooling_mode", "mean") != "mean" or set(flags) - {
            "pooling_mode_mean_tokens"
        }:
            # This import takes seconds, which the commonest case should not pay.
            from sentence_transformers.sentence_transformer.modules import Pooling

            self._module = Pooling(
                **{"embedding_dimension": width} | Pooling.load_config(name, "1_Pooling")
            )

    def prompt(self, *, is_entity: bool) -> str:
        roles = ("document", "passage") if is_entity else ("query",)
        return next(filter(None, map(self.prompts.get, roles)), "")

    def __call__(self, states: Tensor, present: Tensor) -> Tensor:
        if self._module is None:
            return (states * present[..., None]).sum(1) / present.sum(1, keepdim=True)
        pooled: Tensor = self._module({"token_embeddings": states, "attention_mask": present})[
            "sentence_embedding"
        ]
        return pooled

    def save(self, folder: Path) -> None:
        write_json(folder / _POOLING_FILE, self.way)
        write_json(folder / _PROMPTS_FILE, {"prompts": self.prompts})

    @property
    def identity(self) -> object:
        return self._module and self._module.get_config_dict(), self.prompts
