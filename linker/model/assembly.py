"""The one place that assembles the line, from a model and a knowledge base."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import partial
from pkgutil import resolve_name

from db.common.errors import BadInputError, MissingStepError
from db.common.languages import warn_if_unserved
from db.common.records import Entity
from db.kb.store import KnowledgeBase
from linker.detectors import DETECTORS, LineOptions, NoDetector
from linker.model.parts import Model
from linker.pipeline import Detector, Finder, Pipeline, Retriever
from linker.retrievers import KbRetriever
from linker.settings import AUX_KINDS


def default_detector(model: Model) -> str:
    return "model" if model.detector else "stanza"


def _own_finder(model: Model, kb: KnowledgeBase | None) -> Finder:
    if model.card is None:
        raise BadInputError("`--detector model` needs a trained model. Give --model its folder.")
    if not (model.detector and (card := model.card.detector)):
        raise MissingStepError(
            "This model has no detector of its own, which `light` and `fast` learn from complete "
            "posts. Choose another --detector, or train with --init from a model that "
            "`qbuild pretrain` made."
        )
    if card.uses_knowledge_base and kb is None:
        raise MissingStepError("This model's detector reads a knowledge base. Give --kb FILE.")
    from linker.detectors.trained import TrainedDetector

    names = kb if card.uses_knowledge_base else None
    return Finder(
        partial(TrainedDetector, model.detector, names, card.selection.threshold), card.selection
    )


def _finder(
    choice: str | Detector, model: Model, kb: KnowledgeBase | None, options: LineOptions
) -> Finder:
    if not isinstance(choice, str):
        return Finder(lambda: choice)
    if choice == "none":
        return Finder(NoDetector)
    if choice == "model":
        return _own_finder(model, kb)
    if kb is None:
        raise MissingStepError(
            "Finding mentions needs a knowledge base. Run `qbuild kb build simplewiki` or `qbuild "
            "kb import FILE` first. For spans that come with candidates, use `--detector none`."
        )
    warn_if_unserved(kb.language)
    return Finder(lambda: resolve_name(DETECTORS[choice])(kb, options))


def assemble(
    model: Model,
    kb: KnowledgeBase | None,
    options: LineOptions,
    *,
    detector: str | Detector | None = "none",
    retrievers: Sequence[Retriever] = (),
    entities: Mapping[str, Entity] | None = None,
) -> Pipeline:
    """`detector` None is the model's default. `entities` describe a dataset's own candidates."""
    kinds = model.card.settings.read_kinds if model.card else AUX_KINDS
    ours = [KbRetriever(kb, typos=options.typos, kinds=kinds)] if kb else []
    return Pipeline(
        finder=_finder(detector or default_detector(model), model, kb, options),
        neighbour_finder=_finder("model" if kb and model.detector else "none", model, kb, options),
        retrievers=[*ours, *retrievers],
        describe=partial(_describe, kb, dict(entities or {})),
        ranker=model.ranker,
    )


def _describe(
    kb: KnowledgeBase | None, given: dict[str, Entity], titles: set[str]
) -> Mapping[str, Entity]:
    return ChainMap(given, kb.entities(titles)) if kb else given
