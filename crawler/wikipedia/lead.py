"""An article's lead paragraph as plain text.

A full wikitext parser is a hundred times slower than this, and lets captions and references
through.
"""

import html
import re
from collections.abc import Callable, Iterator

MAX_CHARACTERS = 1000
_MIN_CHARACTERS = 80
_SEARCHED_CHARACTERS = 40_000
_MAX_NESTING = 40

_HEADING = re.compile(r"\n==")
_DROPPED_TAGS = (
    "ref|math|chem|ce|gallery|imagemap|timeline|score|table|syntaxhighlight|mapframe|references"
)
_DROPPED = re.compile(
    rf"<!--.*?(?:-->|\Z)|<(?:{_DROPPED_TAGS})\b[^<>]*/>|<({_DROPPED_TAGS})\b[^<>]*>.*?(?:</\1\s*>|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_BRACKET = re.compile(r"(\{\{|\}\}|\[\[|\]\]|\{\||\|\}(?!\}))")
_CLOSING = {"{{": "}}", "[[": "]]", "{|": "|}"}
_EXTERNAL_LINK = re.compile(r"\[(?:https?:)?//[^\s\[\]]*+ ?([^\[\]\n]*)\]")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>|__[A-Z]+__|'{2,}")
_TIDYING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\s+", " "),
        (r" ([,;.)])(?=[ ,;.)]|$)", r"\1"),
        (r"\((?:[ ,;:/–]|or\b|and\b)+", "("),
        (r"(?<![ ,;:])[ ,;:]++\)", ")"),
        (r" ?\(\)", ""),
        (r"([,;:])[,;]+", r"\1"),
    )
]
# Templates that are words of the sentence, with the argument to show; others are dropped.
_INLINE = dict.fromkeys(["lang", "langx", "native name", "script"], 1) | {
    "transl": -1,
    "transliteration": -1,
    "tlit": -1,
}
_INLINE |= dict.fromkeys(
    "abbr angbr big char em ill keypress linktext math music mvar nobold nobr noitalic nowrap sc "
    "small smallcaps strong val var vr".split(),
    0,
)
_DATE_TEMPLATE = re.compile(
    r"(?:start|end|birth|death|film)[ -](?:date|year)(?: and age)?|dts|date"
)
_SYMBOLS = {
    "nbsp": " ",
    "ndash": "–",
    "mdash": "—",
    "snd": " – ",
    "snds": " – ",
    "spaced ndash": " – ",
    "'s": "'s",
}
_RANGES = ("to", "and", "or", "-", "–", "by", "x")


def _arguments(parts: list[str]) -> list[str]:
    """List the positional arguments, also those written as `1=…`."""
    values = dict(enumerate((part for part in parts if "=" not in part), 1))
    for name, equals, value in (part.partition("=") for part in parts):
        if equals and len(name := name.strip()) < 3 and name.isdecimal():
            values[int(name)] = value.strip()
    return [values[at] for at in sorted(values)]


def _quantity(values: list[str]) -> str:
    """A range, or a length in feet and inches, takes four arguments. The rest are the target."""
    is_long = len(values) > 3 and (values[1] in _RANGES or values[2][:1].isdigit())
    return " ".join(values[: 4 if is_long else 2])


def _template(body: str) -> str:
    name, *parts = (part.strip() for part in body.split("|"))
    name, values = name.lower().replace("_", " "), _arguments(parts)
    if not values:
        return _SYMBOLS.get(name, "")
    if name in ("convert", "cvt"):
        return _quantity(values)
    if name == "as of":
        return f"{'as' if 'lc=' in body else 'As'} of {values[0]}"
    if name == "chem":
        return "".join(values)
    if name in ("circa", "c."):
        return f"c. {values[0]}"
    if _DATE_TEMPLATE.fullmatch(name):
        return "-".join(value.zfill(2) for value in values[:3] if value)
    if name.startswith("nihongo"):
        # The English name may be missing, and then the romanised one stands for it.
        return next(filter(None, values[:3:2] + values[1:2]), "")
    at = 0 if name.startswith("lang-") else _INLINE.get(name)
    return _SYMBOLS.get(name, "") if at is None else values[min(at, len(values) - 1)]


def _link(body: str, is_article: Callable[[str], bool]) -> str:
    target, _, label = body.partition("|")
    # [[:Category:X|words]] and [[wikt:x|words]] show their words; files and categories do not.
    if is_article(target) or target.startswith(":"):
        return label or target.lstrip(":")
    return label if target.lower().startswith(("wikt:", "wiktionary:", "w:", "s:")) else ""


def _flatten(wikitext: str, is_article: Callable[[str], bool]) -> str:
    """Replace links, templates and tables, innermost first. An unclosed one is dropped."""
    closers: list[str] = []
    levels: list[list[str]] = [[]]
    for piece in _BRACKET.split(wikitext):
        if piece in _CLOSING:
            if len(closers) == _MAX_NESTING:
                break
            closers.append(_CLOSING[piece])
            levels.append([])
        elif piece in ("}}", "]]", "|}"):
            while piece in closers:
                closer, body = closers.pop(), "".join(levels.pop())
                if closer == piece:
                    if piece != "|}":
                        levels[-1].append(
                            _template(body) if piece == "}}" else _link(body, is_article)
                        )
                    break
        else:
            levels[-1].append(piece)
    return "".join(levels[0])


def _plain(paragraph: str) -> str:
    lines = [
        line for line in paragraph.split("\n") if not line.lstrip().startswith(tuple("*#:;|!="))
    ]
    text = _EXTERNAL_LINK.sub(r"\1", " ".join(lines)[: 4 * MAX_CHARACTERS])
    text = html.unescape(_TAG.sub("", text.replace("<br", " <br")))
    for pattern, replacement in _TIDYING:
        text = pattern.sub(replacement, text)
    return text.lstrip(" ,;]}").rstrip(" ,;")


def paragraphs(wikitext: str, is_article: Callable[[str], bool]) -> Iterator[str]:
    flat = _flatten(_DROPPED.sub("", wikitext), is_article)
    return filter(None, (_plain(block) for block in re.split(r"\n[ \t]*\n", flat) if block.strip()))


def lead_paragraph(wikitext: str, is_article: Callable[[str], bool]) -> str:
    """Return the first paragraph, with the next ones if it is very short."""
    lead = _HEADING.split(wikitext[:_SEARCHED_CHARACTERS], maxsplit=1)[0]
    text = ""
    for paragraph in paragraphs(lead, is_article):
        text = f"{text} {paragraph}".strip()
        if len(text) >= _MIN_CHARACTERS:
            break
    if len(text) > MAX_CHARACTERS:
        text = text[:MAX_CHARACTERS]
        text = text[: text.rfind(". ") + 1] or text
    return text
