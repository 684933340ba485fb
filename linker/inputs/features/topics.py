"""Whether a candidate is one of the thread's topics, or is described in their words."""

from linker.inputs.comparison import Comparison
from linker.inputs.features.definition import define
from linker.inputs.words import Words, overlap_ratios, stems


class _Topics:
    def __init__(self, mention: Comparison) -> None:
        self.profiles = mention.profiles
        self.names = [stems(topic.name) for topic in mention.example.thread.topics]
        self.words: Words = frozenset[str]().union(*self.names)


FEATURES = define(
    "topics",
    lambda mention: _Topics(mention) if mention.example.thread.topics else None,
    is_topic=lambda t: [stems(entity.bare_title) in t.names for entity in t.profiles],
    title_in_names=lambda t: overlap_ratios([entity.title_words for entity in t.profiles], t.words),
    names_described=lambda t: [max(overlap_ratios(t.names, entity.words)) for entity in t.profiles],
)
