"""The corpus together with its knowledge base, for whatever needs both."""

from collections.abc import Iterable
from functools import lru_cache

from sqlalchemy import select, update

from db.common.batches import batched
from db.common.records import DRAFT_SOURCES, Entity
from db.corpus.database import Corpus
from db.corpus.stored_threads import Label, StoredThread
from db.corpus.tables import ImportedEntityRow, LabelRow
from db.corpus.verdicts import LabelResolver
from db.kb.store import KnowledgeBase


class Stores:
    def __init__(self, corpus: Corpus, kb: KnowledgeBase | None, *, language: str = "en") -> None:
        self.corpus = corpus
        self.kb = kb
        self.language = kb.language if kb else language
        self.namespaces = kb.namespaces if kb else frozenset[str]()
        self.current_title = lru_cache(maxsize=2**16)(self._current_title)
        self._pins = lru_cache(maxsize=2**16)(self._pins_of)

    def _current_title(
        self, title: str, page_id: int | None = None, entity_id: str | None = None
    ) -> str:
        return self.kb.current_title(title, page_id, entity_id) if self.kb else title

    def resolver(self, thread: StoredThread) -> LabelResolver:
        return LabelResolver(thread, self.current_title, self.language, self.namespaces)

    def _pins_of(self, title: str) -> tuple[int | None, str | None]:
        title = self.current_title(title)
        entity = self.kb.entities([title]).get(title) if self.kb else None
        return (entity.page_id, entity.id) if entity else (None, None)

    def entity_id(self, title: str) -> str | None:
        return self._pins(title)[1]

    def pinned(self, label: Label) -> Label:
        """Give a label the ids by which it can follow its entity to a new title."""
        if label.entity:
            label.page_id, label.entity_id = self._pins(label.entity)
        return label

    def entities(self, titles: Iterable[str]) -> dict[str, Entity]:
        wanted = set(titles)
        found = self.kb.entities(wanted) if self.kb else {}
        with self.corpus.reading() as session:
            for batch in batched(wanted):
                query = select(ImportedEntityRow).where(ImportedEntityRow.title.in_(batch))
                for row in session.scalars(query):
                    if row.title not in found or not found[row.title].description:
                        found[row.title] = Entity(
                            row.title,
                            row.description,
                            row.page_id,
                            row.wikidata,
                            **(row.listing or {}),
                        )
        return {title: found.get(title) or Entity(title, "") for title in wanted}

    def pin_labels(self) -> None:
        """Pin every label that has no id yet."""
        query = select(LabelRow.id, LabelRow.entity).where(
            LabelRow.entity.is_not(None),
            LabelRow.page_id.is_(None),
            LabelRow.entity_id.is_(None),
            LabelRow.language.is_(None) | (LabelRow.language == self.language),
        )
        with self.corpus.writing() as session:
            pins = [
                {"id": label, "page_id": ids[0], "entity_id": ids[1]}
                for label, title in session.execute(query)
                if any(ids := self._pins(title))
            ]
            if pins:
                session.execute(update(LabelRow), pins)

    def moved_pages(self) -> tuple[dict[str, str], list[str]]:
        """Return the labelled pages that now have another title, and those that are gone."""
        query = select(LabelRow.entity, LabelRow.page_id, LabelRow.entity_id).distinct()
        query = query.where(LabelRow.page_id.is_not(None) | LabelRow.entity_id.is_not(None))
        query = query.where(LabelRow.source.not_in(DRAFT_SOURCES), ~LabelRow.withdrawn)
        with self.corpus.reading() as session:
            pages = session.execute(query).all()
        current = {str(title): self.current_title(title, *ids) for title, *ids in pages}
        kb = self.kb
        known = {t for t in kb.entities(current.values()) if not kb.is_retired(t)} if kb else set()
        moved = {old: new for old, new in sorted(current.items()) if old != new and new in known}
        return moved, sorted(old for old, new in current.items() if new not in known)
