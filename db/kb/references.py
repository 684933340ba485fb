"""Find the entity that another tool's file means by an id or a URL."""

import re
from collections import defaultdict
from functools import cached_property

from msgspec.structs import replace

from db.common.names import name_key, without_qualifier
from db.common.records import Entity
from db.kb.store import KnowledgeBase


def _last_part(reference: str) -> str:
    return re.split(r"[:/#]", reference.rstrip("/"))[-1]


class References:
    def __init__(self, kb: KnowledgeBase) -> None:
        self.kb = kb

    @cached_property
    def _ids_by_last_part(self) -> dict[str, list[str]]:
        ids = defaultdict(list)
        for (own_id,) in self.kb.query("SELECT DISTINCT id FROM own_entities WHERE id NOT NULL"):
            ids[_last_part(own_id)].append(own_id)
        return ids

    def _by_last_part(self, reference: str, name: str | None) -> str | None:
        """MESH:D003920 is D003920. Any source may use a mere number, so its name must agree too."""
        ids = self._ids_by_last_part.get(part := _last_part(reference), [])
        if len(ids) != 1 or not (title := self.kb.title_at(ids[0])):
            return None
        names = {name_key(title), name_key(without_qualifier(title))}
        return title if not part.isdecimal() or name_key(name or "") in names else None

    def _by_item(self, item: str) -> str | None:
        pages = self.kb.query("SELECT title FROM pages WHERE wikidata = ?", item)
        return str(pages[0][0]) if pages else None

    def find(self, reference: str, name: str | None) -> Entity | None:
        """`name` is what the file calls the entity, if anything."""
        title = (
            self.kb.title_at(reference)
            or self._by_item(reference)
            or self._by_last_part(reference, name)
        )
        entity = self.kb.entities([title]).get(title) if title else None
        # Further columns are written only on request.
        return entity and replace(entity, extra={})
