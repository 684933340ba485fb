"""Every feature by name, and which of them a model uses."""

from collections.abc import Iterable
from pkgutil import resolve_name

from linker.inputs.features.definition import Feature
from linker.settings import LinkerSettings

_MODULES = ("priors", "names", "texts", "topics", "neighbours", "retrieval")
FEATURES: dict[str, Feature] = {
    feature.name: feature
    for name in _MODULES
    for feature in resolve_name(f"{__name__}.{name}:FEATURES")
}


def select_features(settings: LinkerSettings, offered: Iterable[str] = FEATURES) -> list[Feature]:
    """Keep the features that the settings allow, group by group."""
    base_groups = ["prior", "name", "context"] if settings.prior else ["name", "context"]
    groups = [*(["base"] if settings.external_base else base_groups), *settings.scored_kinds]
    groups += ["memory"] if settings.memory and not settings.external_base else []
    features = [FEATURES[name] for name in offered]
    return [feature for group in groups for feature in features if feature.group == group]
