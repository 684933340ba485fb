"""Tell whether the punctuation in and round a phrase belongs to a listed name.

A key has no punctuation, so "Heron, Almanac" has the key of "Heron Almanac" and yet is two names.
"""

from collections.abc import Iterable
from functools import lru_cache

import regex

from db.common.characters import plain
from db.common.names import join_initials
from db.common.records import Span

_MARK = r"[[\p{P}$<=>^`|~]--[&#']]"
_GAP = regex.compile(rf"(?<=\w[+#']*)(?:{_MARK}|\s)++(?=[\w&#+'])", regex.V1)
_JOINING = regex.compile(r" +|[-/._·]")
_STOP = regex.compile(r"[.!?。؟।]")
_OPENING = regex.compile(r"[^\w\s-]*")
_CLOSING = regex.compile(r"(?r)[^\w\s+#-]*\Z")
_QUOTES = str.maketrans(dict.fromkeys("“”„«»", '"'))
_BRACKETS = dict.fromkeys("([{（【「『《", 1) | dict.fromkeys(")]}）】」』》", -1)
# After so short a word, as in "St. Louis", a full stop may mark an abbreviation.
_ABBREVIATION = regex.compile(r"(?<=\b\p{L}{1,3})\. +")


def _gaps(name: str) -> list[str]:
    return list(_GAP.findall(join_initials(plain(name))))


def _gap_fits(written: str, listed: str) -> bool:
    if _JOINING.fullmatch(written) or set(written.strip()) <= set(listed):
        return True
    is_same_kind = bool(_STOP.search(written)) == bool(_STOP.search(listed))
    return is_same_kind and not _JOINING.fullmatch(listed)


@lru_cache(maxsize=2**14)
def _is_parted_alike(written: str, listed: str) -> bool:
    gaps = _gaps(_ABBREVIATION.sub(" ", join_initials(plain(written))))
    listed_gaps = _gaps(listed)
    if len(gaps) != len(listed_gaps):
        return all(map(_JOINING.fullmatch, gaps)) or plain(written) in plain(listed)
    return all(map(_gap_fits, gaps, listed_gaps))


@lru_cache(maxsize=2**14)
def _edges(listed: str) -> tuple[str, str]:
    return _marks(_OPENING.findall(listed)[0]), _marks(_CLOSING.findall(listed)[0])


def _with_edges(text: str, span: Span, listed: str) -> Span:
    start, end = span
    opening, closing = _edges(listed)
    if len(opening) <= start and _marks(text[start - len(opening) : start]) == opening:
        start -= len(opening)
    # A name may lose its full stop and keep its bracket.
    for mark in closing:
        if _marks(text[end : end + 1]) != mark:
            break
        end += 1
    return start, end


def _marks(text: str) -> str:
    return plain(text).translate(_QUOTES)


def _open_brackets(name: str) -> int:
    return sum(_BRACKETS.get(character, 0) for character in name)


def as_listed(text: str, span: Span, spellings: Iterable[str]) -> Span | None:
    """Fit a run of words to the listed spellings of its key, or return None if none fits.

    The span grows over a closing bracket, or the "!" of "Yahoo!", unless a spelling does without.
    """
    written = text[span[0] : span[1]]
    fitting = []
    for listed in spellings:
        if not _is_parted_alike(written, listed):
            continue
        start, end = _with_edges(text, span, listed)
        if _open_brackets(text[start:end]) in (0, _open_brackets(listed)):
            if (start, end) == span:
                return span
            fitting.append((start, end))
    return min(fitting, key=lambda edges: (edges[1] - edges[0], edges), default=None)
