"""How each title and description resembles the name, and what kind of name it is."""

import math
from collections.abc import Callable

from rapidfuzz import fuzz

from db.common.names import FUNCTION_WORDS, base_forms, is_acronym, name_key
from linker.inputs.comparison import Comparison, Piece, Profile
from linker.inputs.features.definition import define
from linker.inputs.words import overlap_ratios
from linker.spans import opens_sentence


def _differs_by_an_ending(mention: Comparison) -> list[bool]:
    keys = set(map(name_key, base_forms(mention.name)))
    return [entity.key in keys or mention.key in entity.base_keys for entity in mention.profiles]


def _is_common_noun(entity: Profile) -> bool:
    has_small_word = any(w.islower() and w not in FUNCTION_WORDS for w in entity.head.split())
    return has_small_word or entity.bare_title.lower() in entity.description


def _found_by(*ways: str) -> Callable[[Comparison], list[bool]]:
    return lambda mention: [
        candidate.via in ways for candidate in mention.example.mention.candidates
    ]


FEATURES = define(
    "name",
    lambda mention: mention,
    is_title=lambda m: [m.key == entity.key for entity in m.profiles],
    is_head=lambda m: [m.key == entity.head_key for entity in m.profiles],
    is_inflected=_differs_by_an_ending,
    like_title=lambda m: [fuzz.ratio(m.key, entity.key) / 100 for entity in m.profiles],
    like_head=lambda m: [fuzz.ratio(m.key, entity.head_key) / 100 for entity in m.profiles],
    shared_words=lambda m: [fuzz.token_set_ratio(m.key, entity.key) / 100 for entity in m.profiles],
    ends_head=lambda m: [entity.head_key.endswith(f" {m.key}") for entity in m.profiles],
    starts_head=lambda m: [entity.head_key.startswith(f"{m.key} ") for entity in m.profiles],
    abbreviates=lambda m: [m.key in entity.acronyms for entity in m.profiles],
    title_brackets=lambda m: ["(" in entity.title for entity in m.profiles],
    title_comma=lambda m: [", " in entity.title for entity in m.profiles],
    title_words=lambda m: [math.log1p(entity.title.count(" ")) for entity in m.profiles],
    title_digits=lambda m: [any(map(str.isdigit, entity.title)) for entity in m.profiles],
    described=lambda m: [m.phrase in entity.description_phrase for entity in m.profiles],
    described_exactly=lambda m: [m.name in entity.description for entity in m.profiles],
    common_noun=lambda m: list(map(_is_common_noun, m.profiles)),
    is_lower=lambda m: m.name.islower(),
    is_acronym=lambda m: is_acronym(m.name),
    words=lambda m: math.log1p(m.name.count(" ")),
    found_as_typo=_found_by("typo"),
    found_compact=_found_by("acronym", "run together"),
    found_by_part=_found_by("part"),
    found_in_post=_found_by("post"),
    words_in_title=lambda m: [overlap_ratios([m.words], e.title_words)[0] for e in m.profiles],
    title_in_name=lambda m: overlap_ratios([entity.title_words for entity in m.profiles], m.words),
    has_description=lambda m: [bool(entity.description) for entity in m.profiles],
    opens_description=lambda m: [
        m.phrase in entity.description_phrase[:60] for entity in m.profiles
    ],
    opens_sentence=lambda m: opens_sentence(m.example.view.text, m.example.mention.start),
    passage_is_lower=lambda m: str(m.example.reading).islower(),
    meaning=lambda m: m.vectors @ m.known[Piece(m.name)],
)
