"""Find the TeX formulas of a text, and tell their dollar signs from those of prices."""

import re
from collections.abc import Iterator

from db.common.records import Span

_DELIMITER = re.compile(r"\\(?:[\\()\[\]]|(?:begin|end) ?\{[\w*]+\})")
_OPENINGS = {r"\)": r"\(", r"\]": r"\["}
_DOLLARS = re.compile(
    r"(?<!\\)\$\$(?!\$)(?P<display>(?:[^$]|\$(?!\$))++)\$\$"
    r"|(?<!\\)\$(?P<inline>(?:\\.|[^$\n]|\n(?!\n))++)\$"
)
_TEX = re.compile(r"[\\^{=]|(?<![^\W\d]{3})_")
_LONG_WORD = re.compile(r"[^\W\d]{3}")
_PRICE = re.compile(r"\d[\d.,]*[kKmM]?[\s/,;-]+[^\W\d]{2}")


def formula_spans(text: str) -> list[Span]:
    """The spans may overlap."""
    return [*_between_commands(text), *_between_dollars(text)]


def _between_commands(text: str) -> Iterator[Span]:
    opened: dict[str, int] = {}
    for match in _DELIMITER.finditer(text):
        delimiter = match[0].replace(" ", "")
        opening = _OPENINGS.get(delimiter) or delimiter.replace(r"\end", r"\begin")
        if delimiter == opening:
            opened[opening] = match.start()
        elif opening in opened:
            yield opened.pop(opening), match.end()


def _between_dollars(text: str) -> Iterator[Span]:
    place = text.find("$")
    while place >= 0 and (match := _DOLLARS.search(text, place)):
        start, end = match.span()
        if _is_formula(match, text[start - 1 : start], text[end : end + 1]):
            yield start, end
            place = end
        else:
            # Its closing sign may still open a formula.
            place = match.start("display" if match["display"] else "inline")


def _is_formula(match: re.Match[str], before: str, after: str) -> bool:
    body = match["display"] or match["inline"]
    closing_opens = body[-1].isspace() and (after.isalpha() or after == "\\")
    closing_is_price = after.isdigit() and not body.startswith("\\")
    if match["inline"] and (closing_is_price or closing_opens):
        return False
    if _TEX.search(body) or not _LONG_WORD.search(body):
        return True
    if match["display"]:
        return body == body.strip() or before in ("", "\n") or body.startswith("\n")
    is_tight = body == body.strip() and not before.isalnum() and not after.isalnum()
    return is_tight and not _PRICE.match(body)
