"""Warm-start from an earlier model: take over whatever of it fits the new one."""

import logging
from pathlib import Path

from msgspec.structs import replace

from db.common.errors import BadInputError
from linker.model.card import ModelCard
from linker.model.folder import TrainedModel, around, build_network, read_model
from linker.networks.feature_network import FeatureNetwork
from linker.settings import LinkerSettings, without_paths

logger = logging.getLogger(__name__)


def _from_folder(settings: LinkerSettings, init: Path, before: LinkerSettings) -> LinkerSettings:
    """An encoder that both models name is taken from the earlier one, as it was trained."""
    if (before.preset, settings.preset) == ("light", "fast"):
        return replace(settings, aux_encoder=str(init / "encoder"))
    named = without_paths(settings)
    is_same = {
        "encoder": named.encoder == before.encoder,
        "aux_encoder": named.aux_encoder == before.aux_encoder,
    }
    kept = [field for field in is_same if is_same[field] and (init / field).is_dir()]
    local = {field: str(init / field) for field in kept if settings.preset == before.preset}
    return replace(settings, **local)


def warm_start(settings: LinkerSettings, card: ModelCard, init: Path) -> TrainedModel:
    """Make the new model, whose card is `card`, with the weights and memory of `init`."""
    earlier = read_model(init)
    old, before = earlier.ranker.network, earlier.card.settings
    network = build_network(_from_folder(settings, init, before))
    if (
        isinstance(network, FeatureNetwork)
        and isinstance(old, FeatureNetwork)
        and (network.frozen.fingerprint == old.frozen.fingerprint)
    ):
        network.inherit(old)
    elif network.frozen or old.frozen:
        raise BadInputError(
            f"{init} is a {before.preset} model over another encoder, so nothing of it "
            "carries over. Leave out --preset and the encoders, or leave out --init."
        )
    if settings.preset == before.preset and {*network.groups} - {"memory"} == {*old.groups} - {
        "memory"
    }:
        ours, theirs = network.state_dict(), old.state_dict()
        fitting = {k: v for k, v in theirs.items() if k in ours and v.shape == ours[k].shape}
        network.load_state_dict(fitting, strict=False)
    card.learned_threads = sorted({*card.learned_threads, *earlier.card.learned_threads})
    card.seen_entities = sorted({*card.seen_entities, *earlier.card.seen_entities})
    card.revisions = earlier.card.revisions
    card.calibration = earlier.card.calibration
    model = around(network, card)
    model.memory = earlier.memory if settings.memory else model.memory
    if model.name_encoder and earlier.name_encoder:
        model.name_encoder.adapter = earlier.name_encoder.adapter
    if earlier.detector and card.settings.detector_encoder != before.detector_encoder:
        logger.warning("The detector of %s reads another encoder, so it does not carry over.", init)
    elif earlier.detector and settings.detect:
        model.detector, card.detector = earlier.detector, earlier.card.detector
        if network.frozen and earlier.detector.frozen is old.frozen:
            model.detector = earlier.detector._replace(frozen=network.frozen)
    return model
