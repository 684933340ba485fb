"""Train a model: each of its parts in turn, then the thresholds between them."""

import logging
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

import torch

from db.common.errors import BadInputError
from db.common.records import Thread
from linker.model.assembly import assemble
from linker.model.card import ModelCard
from linker.model.filling import add_neighbours
from linker.model.folder import (
    CHECKPOINT_FILE,
    TrainedModel,
    build_network,
    finished_card,
    write_model,
)
from linker.model.provenance import digests_of
from linker.networks.devices import default_device, device_name, explaining_memory
from linker.processes import from_leader, join_processes, process_count
from linker.rankers.trained import TrainedRanker
from linker.settings import without_paths
from linker.training.detector import train_detector
from linker.training.job import Job, gold_entities, train_and_dev, warn_about_data
from linker.training.ranker import train_ranker, warn_if_slow
from linker.training.thresholds import tune_selection
from linker.training.warm_start import warm_start

logger = logging.getLogger(__name__)

_RECORDED_LIBRARIES = ("accelerate", "quorael-builder", "torch", "transformers")


def _new_card(job: Job, train: Sequence[Thread]) -> ModelCard:
    device = device_name(default_device())
    installed = {library.name: library.version for library in distributions()}
    return ModelCard(
        settings=without_paths(job.settings),
        features=[],
        dataset=job.dataset.name,
        knowledge_base=job.dataset.about.get("knowledge_base"),
        device=device if process_count() == 1 else f"{device}, in {process_count()} processes",
        versions={name: installed[name] for name in _RECORDED_LIBRARIES if name in installed},
        seen_entities=sorted(set(gold_entities(train))),
        learned_threads=sorted(digests_of([*train, *(job.span_threads or ())])),
        pretrained=job.span_threads is not None,
        run=job.digest(),
    )


def _untrained(job: Job, card: ModelCard) -> TrainedModel:
    torch.manual_seed(job.settings.seed)
    with explaining_memory(job.settings.batch_size):
        if job.init:
            model = warm_start(job.settings, card, job.init)
        else:
            model = TrainedModel(ranker=TrainedRanker(build_network(job.settings)), card=card)
    model.ranker.set_base(job.base)
    card.features = [feature.name for feature in model.ranker.network.features]
    if job.settings.save_memory:
        for encoder in model.ranker.network.trained_encoders():
            encoder.save_memory()
    return model


def train_model(job: Job, checkpoint: Path | None = None) -> TrainedModel:
    join_processes()
    train, dev = train_and_dev(job.dataset)
    card = _new_card(job, train)
    logger.info("Training the %s preset on the %s.", job.settings.preset, card.device)
    model = _untrained(job, card)
    warn_if_slow(model.ranker.network, train, job)
    if job.settings.detect:
        train_detector(model, job.span_threads or train, job.kb)
    if job.kb and model.detector and job.dataset.about.get("knowledge_base"):
        add_neighbours(job.dataset, assemble(model, job.kb, job.options))
    train_ranker(model, train, dev, job, checkpoint)
    tune_selection(model, dev, job)
    return model


def train_into(folder: Path, job: Job, *, overwrite: bool) -> ModelCard:
    """Keep checkpoints in `folder`, and then the model. A finished training is not repeated."""
    join_processes()
    finished = from_leader(lambda: finished_card(folder))
    if finished and not overwrite:
        if finished.run != job.digest():
            raise BadInputError(
                f"{folder} holds a finished model, from other data or settings. Choose another "
                "--out, or pass --overwrite to replace it."
            )
        logger.info("This training is done: %s holds its model.", folder)
        return finished
    if job.span_threads is None:
        warn_about_data(job.dataset)
    model = train_model(job, folder / CHECKPOINT_FILE)
    from_leader(lambda: write_model(model, folder))
    return model.card
