"""Take the HTML out of a description. One that only holds `List<T>` or `a < b` stays as it is."""

import html
import re
from html.parser import HTMLParser

_MARKUP = re.compile(r"</[a-z][a-z0-9]*>|<(?:br|hr)\s*/?>|<(?:a|img|p|span) \w+=", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w+;")
_INLINE = frozenset("a abbr b code em font i small span strong sub sup tt u".split())


class _Words(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        self.pieces.append("" if tag in _INLINE else " ")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.pieces.append(data)


def without_markup(description: str) -> str:
    if not _MARKUP.search(description):
        return _ENTITY.sub(lambda entity: html.unescape(entity[0]), description)
    parser = _Words()
    parser.feed(description)
    parser.close()
    return " ".join("".join(parser.pieces).split())
