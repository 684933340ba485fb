"""What a person is shown of an entity, on a screen or in a search."""

from msgspec import Struct

from db.common.records import Entity
from db.common.titles import entity_url

_DESCRIPTION_CHARACTERS = 220


class Card(Struct):
    """`details` are a catalogue's id, type and columns."""

    title: str
    description: str
    details: str
    url: str | None


def card_of(entity: Entity, language: str) -> Card:
    facts = [entity.id, entity.type, *(f"{name}: {value}" for name, value in entity.extra.items())]
    details = " · ".join(filter(None, facts))[:_DESCRIPTION_CHARACTERS]
    description = entity.description[:_DESCRIPTION_CHARACTERS]
    return Card(entity.title, description, details, entity_url(entity, language))
