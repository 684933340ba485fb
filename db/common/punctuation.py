"""Tell whether the punctuation in and round a phrase belongs to a listed name.

A key has no punctuation, so "Heron, Almanac" has the key of "Heron Almanac" and yet is two names.
"""

from collections.abc import Iterable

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
# After so short a word, as in "St. Louis", a full stop may mark an abbreviation.
_ABBREVIATION = regex.compile(r"(?<=\b\p{L}{1,3})\. +")


def _gaps(name: str) -> list[str]:
    return _GAP.findall(join_initials(plain(name)))


def _gap_fits(written: str, listed: str) -> bool:
    if _JOINING.fullmatch(written) or set(written.strip()) <= set(listed):
        return True
    is_same_kind = bool(_STOP.search(written)) == bool(_STOP.search(listed))
    return is_same_kind and not _JOINING.fullmatch(listed)


def _is_parted_alike(written: str, listed: str) -> bool:
    gaps = _gaps(_ABBREVIATION.sub(" ", join_initials(plain(written))))
    listed_gaps = _gaps(listed)
    if len(gaps) != len(listed_gaps):
        return all(map(_JOINING.fullmatch, gaps)) or plain(written) in plain(listed)
    return all(map(_gap_fits, gaps, listed_gaps))


def _with_edges(text: str, span: Span, listed: str) -> Span:
    start, end = span
    opening = _OPENING.findall(listed)[0]
    closing = _CLOSING.findall(listed)[0]
    if _marks(text[max(0, start - len(opening)) : start]) == _marks(opening):
        start -= len(opening)
    # A name may lose its full stop and keep its bracket.
    for mark in closing:
        if _marks(text[end : end + 1]) != _marks(mark):
            break
        end += 1
    return max(0, start), end


def _marks(text: str) -> str:
    return regex.sub("[“”„«»]", '"', plain(text))


def _open_brackets(name: str) -> int:
    return len(regex.findall(r"[(\[{（【「『《]", name)) - len(
        regex.findall(r"[)\]}）】」』》]", name)
    )


def as_listed(text: str, span: Span, spellings: Iterable[str]) -> Span | None:
    """Fit a run of words to the listed spellings of its key, or return None if none fits.

    The span grows over a closing bracket, or the "!" of "Yahoo!", unless a spelling does without.
    """
    written = text[span[0] : span[1]]
    fitting = []
    for listed in spellings:
        start, end = _with_edges(text, span, listed)
        is_balanced = _open_brackets(text[start:end]) in (0, _open_brackets(listed))
        if is_balanced and _is_parted_alike(written, listed):
            if (start, end) == span:
                return span
            fitting.append((start, end))
    return min(fitting, key=lambda edges: edges[1] - edges[0], default=None)
