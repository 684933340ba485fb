"""Cut a few paragraphs out of an article, as plain text with the places of its links."""

import re
from itertools import islice

from crawler.wikipedia.lead import paragraphs
from crawler.wikipedia.wikitext import Links, Wikitext, anchor_text
from db.kb.excerpts import Excerpt, Paragraph

MAX_PARAGRAPHS = 6
_SEARCHED_CHARACTERS = 16_000

# Private-use characters carry each link's number and words through the removal of markup.
_MARKS = re.compile("[\ue000-\ue002]")
_MARKED = re.compile("\ue000(\\d+)\ue001([^\ue000-\ue002]+)\ue002")


def _unmark(marked: str, targets: list[str]) -> Paragraph:
    text, *rest = _MARKED.split(marked)
    links = []
    for number, words, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        links.append((len(text), len(text) + len(words), targets[int(number)]))
        text += words + after
    return Paragraph(text, links)


def make_excerpt(wikitext: Wikitext, title: str, text: str, links: Links) -> Excerpt | None:
    """`links` are those of the whole article."""
    targets: list[str] = []

    def mark(link: re.Match[str]) -> str:
        target, name = wikitext.article(link[1]), anchor_text(*link.groups(""))
        if not target or not name:
            return link[0]
        targets.append(target)
        return f"\ue000{len(targets) - 1}\ue001{name}\ue002"

    marked = wikitext.link.sub(mark, _MARKS.sub("", text[:_SEARCHED_CHARACTERS]))
    unmarked = (
        _unmark(paragraph, targets) for paragraph in paragraphs(marked, wikitext.is_article)
    )
    whole = (part for part in unmarked if part.links and not _MARKS.search(part.text))
    if not (kept := list(islice(whole, MAX_PARAGRAPHS))):
        return None
    words = " ".join(paragraph.text for paragraph in kept).lower()
    anchors = [
        (name, page, count) for (name, page), count in links.items() if name.lower() in words
    ]
    return Excerpt(title, kept, anchors)
