"""The optimisation loop. Every step is seeded by its number, so a resumed run repeats exactly."""

import logging
import math
import random
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor
from torch.nn import functional

from db.common.errors import BadInputError
from db.common.progress import progress
from linker.model.card import Epoch
from linker.networks.base import BatchScores, Network, Prepared, by_mention, candidate_counts
from linker.networks.devices import explaining_memory, half_precision
from linker.networks.scoring import score
from linker.training.calibration import calibrate
from linker.training.checkpoint import Position, TrainingState

logger = logging.getLogger(__name__)

Batch = list[Prepared[Any]]

WARM_UP_SHARE = 0.1
MAX_GRADIENT_NORM = 1.0
CHECKPOINT_SECONDS = 300
# A small set gets smaller batches, so that an epoch still has about this many.
MIN_BATCHES = 24
_BATCHES_SORTED_TOGETHER = 32


def batches_by_length(prepared: Sequence[Prepared[Any]], size: int, seed: str) -> list[Batch]:
    rng = random.Random(seed)
    shuffled = rng.sample(prepared, len(prepared))
    window = size * _BATCHES_SORTED_TOGETHER
    batches = []
    for start in range(0, len(shuffled), window):
        by_length = sorted(shuffled[start : start + window], key=lambda example: example.tokens)
        batches += [by_length[at : at + size] for at in range(0, len(by_length), size)]
    rng.shuffle(batches)
    return batches


def batch_loss(output: BatchScores, batch: Batch, *, nil: bool) -> Tensor:
    indices = [prepared.example.mention.gold_index for prepared in batch]
    golds = torch.tensor([-1 if at is None else at for at in indices], device=output.none.device)
    members = by_mention(output.members, candidate_counts(batch))
    targets = golds[:, None].expand(-1, members.shape[2])
    loss = functional.cross_entropy(members, targets, ignore_index=-1, reduction="sum") / len(batch)
    none_loss = functional.binary_cross_entropy_with_logits(output.none, (golds < 0).float())
    return loss + nil * none_loss


def rate_factor(step: int, steps: int) -> float:
    """Rise over the first tenth of training, then fall to zero."""
    warm_up = max(1.0, WARM_UP_SHARE * steps)
    return min((step + 1) / warm_up, (steps - step) / max(1.0, steps - warm_up), 1.0)


def _accelerator(device: torch.device) -> Accelerator:
    # A batch without one kind of auxiliary text leaves that part of the network unused.
    unused = DistributedDataParallelKwargs(find_unused_parameters=True)
    return Accelerator(cpu=device.type == "cpu", mixed_precision="no", kwargs_handlers=[unused])


class Loop:
    """Trains a ranking network, on one device or several, and scores each epoch on dev."""

    def __init__(self, network: Network[Any], training: Batch, run: str) -> None:
        self.network, self.training = network, training
        self.accelerator = accelerator = _accelerator(network.device)
        self.settings = settings = network.settings
        self.batch_size = min(settings.batch_size, max(4, len(training) // MIN_BATCHES))
        self.batches_per_step = settings.accumulate * accelerator.num_processes
        self.epoch_steps = math.ceil(len(training) / self.batch_size / self.batches_per_step)
        self.steps = self.epoch_steps * settings.epochs
        self.model = accelerator.prepare_model(network, device_placement=False)
        groups = network.parameter_groups()
        self.rates = [group["lr"] for group in groups]
        device = network.device
        optimizer = torch.optim.AdamW(groups, fused=device.type in ("cpu", "cuda"))
        self.state = TrainingState(network, optimizer, Position(run))
        needs_scaling = settings.mixed_precision and half_precision(device) == torch.float16
        self.scaler = torch.amp.GradScaler(device.type, enabled=needs_scaling)

    def run(self, dev: Batch, dev_mentions: int, checkpoint: Path | None) -> Position:
        """Train, and leave the network with the weights of its best epoch. Epoch 0 is the start."""
        if checkpoint:
            self.state.resume(checkpoint)
        position, saved_at = self.state.position, time.monotonic()
        if position.gradient_scaler:
            self.scaler.load_state_dict(position.gradient_scaler)
        if not position.history:
            self._score_epoch(dev, dev_mentions)
        with progress("Training", self.steps - position.step) as advance:
            for epoch in range(len(position.history) - 1, self.settings.epochs):
                seed = f"{self.settings.seed} {epoch}"
                batches = batches_by_length(self.training, self.batch_size, seed)
                for in_epoch in range(position.step - epoch * self.epoch_steps, self.epoch_steps):
                    position.epoch_loss += self.step(self.batches_of_step(batches, in_epoch))
                    advance(1)
                    if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                        self._save(checkpoint)
                        saved_at = time.monotonic()
                self._score_epoch(dev, dev_mentions)
                self._save(checkpoint)
        self.network.load_state_dict(self.state.best_weights)
        return position

    def _save(self, checkpoint: Path | None) -> None:
        if checkpoint and self.accelerator.is_main_process:
            self.state.position.gradient_scaler = self.scaler.state_dict()
            self.state.save(checkpoint)

    def batches_of_step(self, batches: list[Batch], step: int) -> list[Batch]:
        """This process's batches. The last step wraps round, so that every process has some."""
        first = step * self.batches_per_step + self.accelerator.process_index
        places = range(first, (step + 1) * self.batches_per_step, self.accelerator.num_processes)
        return [batches[at % len(batches)] for at in places]

    def step(self, batches: list[Batch]) -> float:
        """Update the weights once, and return the loss."""
        position, optimizer = self.state.position, self.state.optimizer
        seed = f"{self.settings.seed} {position.step} {self.accelerator.process_index}"
        torch.manual_seed(random.Random(seed).getrandbits(32))
        for group, rate in zip(optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * rate_factor(position.step, self.steps)
        self.model.train()
        with explaining_memory(self.settings.batch_size):
            losses = [self._backward(batch, batches) for batch in batches]
            self.scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
            self.scaler.step(optimizer)
        self.scaler.update()
        optimizer.zero_grad()
        position.step += 1
        if not math.isfinite(loss := float(torch.stack(losses).sum())):
            raise BadInputError("The loss is NaN or infinite. Lower --learning-rate.")
        return loss

    def _backward(self, batch: Batch, batches: list[Batch]) -> Tensor:
        with nullcontext() if batch is batches[-1] else self.accelerator.no_sync(self.model):
            loss = batch_loss(self.model(batch), batch, nil=self.settings.nil) / len(batches)
            self.accelerator.backward(self.scaler.scale(loss))
        return loss.detach()

    def _score_epoch(self, dev: Batch, dev_mentions: int) -> None:
        position, scored = self.state.position, score(self.network, dev)
        golds = [prepared.example.mention.gold_index for prepared in dev]
        totals = [scores.totals for scores in scored]
        nones = [scores.none for scores in scored] if self.settings.nil else None
        calibration, loss = calibrate(totals, nones, golds)
        right = sum(int(row.argmax()) == gold for row, gold in zip(totals, golds, strict=True))
        epoch = Epoch(
            len(position.history),
            train_loss=position.epoch_loss / self.epoch_steps,
            dev_loss=loss,
            dev_accuracy=right / max(1, dev_mentions),
        )
        position.history.append(epoch)
        position.epoch_loss = 0.0
        if max(position.history, key=self._preference) is epoch:
            position.best_epoch, position.calibration = epoch.epoch, calibration
            self.state.keep_weights()
        logger.log(
            logging.INFO if self.network.trained_encoders() else logging.DEBUG,
            f"Epoch {epoch.epoch}: dev loss {loss:.3f}, dev accuracy {epoch.dev_accuracy:.1%}",
        )

    def _preference(self, epoch: Epoch) -> tuple[float, ...]:
        """An epoch that is less accurate than the start is never kept, whatever its loss."""
        is_no_worse = epoch.dev_accuracy >= self.state.position.history[0].dev_accuracy
        by_accuracy = self.settings.keep_by == "accuracy"
        return is_no_worse, epoch.dev_accuracy * by_accuracy, -epoch.dev_loss, epoch.epoch
