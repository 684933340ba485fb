"""What a page's wikitext says about names: its links, and whether it is a disambiguation page."""

import html
import re
from collections import Counter
from functools import lru_cache

from crawler.wikipedia.dump_files import Wiki
from db.text.titles import is_article, normalise_title

# How often each name links to each title.
Links = Counter[tuple[str, str]]

MAX_NAME_CHARACTERS = 100

_LINK = r"\[\[([^\[\]{}<>|\n]++)(?:\|([^\[\]\n]*+))?\]\]"
_ALPHABETIC_TRAIL = "a-zß-öø-ÿā-ſά-ώа-џ"
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)|<nowiki>[^<]*</nowiki>", re.DOTALL)
_ENTRY = re.compile(rf"^[*#][^\[\n]*+{_LINK}", re.MULTILINE)
_DISAMBIGUATION = re.compile(
    r"\{\{\s*+(?!italic|incomplete|talk page)"
    r"(?:(?:[\w -]{1,40} )?disambiguation(?: cleanup| page)?|disambig|disamb|dab"
    r"|geodis|hndis|numberdis"
    r"|begriffsklärung|homonymie|desambiguación|desambiguação|disambigua|dp|ujednoznacznienie"
    r"|неоднозначность|aimai|消歧义|消歧義|förgrening|zeimeibu škiršona)\s*[|}]",
    re.IGNORECASE,
)
MAGIC_WORD = "__DISAMBIG__"
_TEMPLATE_NAME = re.compile(r"\{\{([^{}|\n]{1,80})[|}]")
_LIST_OPENING = re.compile(r"[:：] *\n\s*+(?:[={].*\n\s*+){0,3}\*")
_CONVERTED = re.compile(r"-\{(?:([A-Z;-]{1,4})\|)?([^{}]{0,500})\}-")
_VARIANT = re.compile(r"\s*[a-z]{2,3}(?:-[a-zA-Z]+)?\s*:\s*([^;]*)")
_SHORT_DESCRIPTION = re.compile(r"\{\{\s*short description\s*\|(?:1=)?([^|{}]*)", re.IGNORECASE)
_ANCHOR_MARKUP = re.compile(r"'{2,}|<[^<>]*>")
_NOT_PROSE = re.compile(
    r"\{\{[^{}]*\}\}|<ref[^<>]*>[^<]*|<[^<>]*>|https?://\S+|\[\[[^\[\]]*\]\]\w*|\n[|!].*"
)


class Wikitext:
    """Reads the markup of one wiki."""

    def __init__(self, wiki: Wiki) -> None:
        self.wiki = wiki
        trail = "a-z" if wiki.language == "en" else _ALPHABETIC_TRAIL
        self.link = re.compile(rf"{_LINK}([{trail}]*)")
        self.article = lru_cache(maxsize=2**17)(self._article)

    def is_article(self, target: str) -> bool:
        return is_article(target, self.wiki.namespaces)

    def _article(self, target: str) -> str:
        """Return the title that a link leads to, or "" if that is no article."""
        if not self.is_article(target):
            return ""
        return normalise_title(target, capitalise=self.wiki.capitalises)

    def links(self, text: str) -> Links:
        return Counter(
            (name, title)
            for target, label, trail in self.link.findall(_COMMENT.sub("", text))
            if (title := self.article(target)) and (name := anchor_text(target, label, trail))
        )

    def entries(self, text: str) -> list[str]:
        """List the articles that a disambiguation page offers: each item's first link."""
        offers = re.split(r"==\s*See also", text)[0]
        return [title for target, _ in _ENTRY.findall(offers) if (title := self.article(target))]


def anchor_text(target: str, label: str, trail: str) -> str:
    """Return the words that a link shows, or "" if they cannot be a name."""
    anchor = (label or target.lstrip(":")) + trail
    if "''" in anchor or "<" in anchor:
        anchor = _ANCHOR_MARKUP.sub("", anchor)
    if "&" in anchor:
        anchor = html.unescape(anchor)
    if len(anchor) > MAX_NAME_CHARACTERS or "{{" in anchor or "|" in anchor:
        return ""
    return " ".join(anchor.split())


def _ends(text: str) -> str:
    """A page's mark stands at its top or bottom, and searching whole articles is slow."""
    parts = [text] if len(text) < 3000 else [text[:1000], text[-2000:]]
    return "".join(_COMMENT.sub("", part) for part in parts)


def templates(text: str) -> set[str]:
    return {normalise_title(name) for name in _TEMPLATE_NAME.findall(_ends(text))}


def opens_with_list(text: str) -> bool:
    """Tell whether a page begins as "X may refer to:" does, in any language."""
    return _LIST_OPENING.search(text, 0, 600) is not None


def one_variant(text: str) -> str:
    """Resolve language-converter markup, `-{text}-` and `-{zh-hans:…;zh-hant:…}-`."""

    def first(match: re.Match[str]) -> str:
        if match[1] and set(match[1]) & set("HT-"):
            return ""
        variant = _VARIANT.match(match[2])
        return variant[1] if variant else match[2]

    return _CONVERTED.sub(first, text) if "}-" in text else text


def is_disambiguation(title: str, text: str) -> bool:
    ends = _ends(text)
    return (
        title.endswith(" (disambiguation)")
        or MAGIC_WORD in ends
        or bool(_DISAMBIGUATION.search(ends))
    )


def short_description(text: str) -> str | None:
    match = _SHORT_DESCRIPTION.search(text, 0, 5000)
    anchor = anchor_text("", match[1], "") if match else ""
    return anchor if anchor.lower() not in ("", "none") else None


def unlinked_prose(text: str) -> str:
    """Roughly, the running text outside links. A marker keeps phrases from joining up."""
    return _NOT_PROSE.sub(" ¦ ", text)
