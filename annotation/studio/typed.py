"""Tell which page a reviewer meant by an address or a title. Free text names none."""

from db.common.names import name_key
from db.common.titles import article_at, parse_url
from db.corpus.with_kb import Stores
from linker.retrievers.names import KnownNames


def typed_title(typed: str, stores: Stores) -> str | None:
    """An article's address is believed even if the knowledge base lacks the page."""
    typed, kb = typed.strip(), stores.kb
    if parse_url(typed):
        return article_at(typed, stores.language, stores.namespaces)
    if kb is None:
        return typed if stores.entities([typed])[typed].description else None
    # An own entity may be spelled as no Wikipedia title is, and people type in lower case.
    meanings = [candidate.entity for candidate in KnownNames(kb).look_up(typed)]
    same = [title for title in meanings if name_key(title) == name_key(typed)]
    if kb.is_retired(typed) and len(meanings) > 1:
        return None
    resolved = kb.title_at(typed) or kb.resolve(typed)
    if kb.entities([resolved]) or stores.entities([resolved])[resolved].description:
        return resolved
    return same[0] if len(same) == 1 else None
