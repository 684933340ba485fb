"""The state of an unfinished training, in one safetensors file."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save_file
from torch import Tensor, nn

from db.common.errors import BadInputError
from db.common.files import replacing
from linker.model.card import Epoch
from linker.model.folder import writing_weights
from linker.processes import from_leader
from linker.rankers.calibration import Calibration

logger = logging.getLogger(__name__)


@dataclass
class Position:
    """How far training has come. `run` is a digest of its data and settings.

    `history` starts at epoch 0, and `calibration` is that of the best epoch.
    """

    run: str
    step: int = 0
    epoch_loss: float = 0.0
    best_epoch: int = 0
    calibration: Calibration = field(default_factory=Calibration)
    history: list[Epoch] = field(default_factory=list)
    gradient_scaler: dict[str, Any] = field(default_factory=dict)


@dataclass
class TrainingState:
    """The weights, optimiser and position that a killed training resumes from."""

    network: nn.Module
    optimizer: torch.optim.Optimizer
    position: Position
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def keep_weights(self) -> None:
        state = self.network.state_dict()
        self.best_weights = {key: value.to("cpu", copy=True) for key, value in state.items()}

    def save(self, path: Path) -> None:
        parts = {"network": self.network.state_dict(), "best": self.best_weights}
        parts |= self.optimizer.state_dict()["state"]
        tensors = {
            f"{part}/{key}": value.contiguous()
            for part, values in parts.items()
            for key, value in values.items()
        }
        with replacing(path) as scratch, writing_weights(scratch.parent, path.parent):
            save_file(tensors, scratch, {"position": msgspec.json.encode(self.position).decode()})

    def _read(self, path: Path) -> tuple[Position, bytes] | None:
        """Read this run's checkpoint. Windows could not replace a file that was mapped."""
        if not path.exists():
            return None
        try:
            with safe_open(path, "pt") as stored:
                position = msgspec.json.decode(stored.metadata()["position"], type=Position)
        except SafetensorError:
            raise BadInputError(f"{path} is damaged. Delete it to train from the start.") from None
        if position.run != self.position.run:
            raise BadInputError(
                f"{path} is from an unfinished training with other data or settings. "
                "Run that command again to finish it, choose another --out, or delete the file."
            )
        return position, path.read_bytes()

    def resume(self, path: Path) -> None:
        """Load the state that the main process saved, if there is one from this same run."""
        if not (saved := from_leader(lambda: self._read(path))):
            return
        position, content = saved
        parts: dict[str, dict[str, Tensor]] = {}
        for name, tensor in load(content).items():
            part, _, key = name.partition("/")
            parts.setdefault(part, {})[key] = tensor
        self.network.load_state_dict(parts.pop("network"))
        self.best_weights = parts.pop("best", {})
        moments = {int(index): values for index, values in parts.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        self.position = position
        logger.info("Resuming from step %d of the unfinished training.", position.step)
