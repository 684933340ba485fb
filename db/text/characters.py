"""The plain form of each character: what a reader sees, whichever way it was typed."""

import unicodedata
from collections.abc import Callable

import regex

# For character classes of `regex`: the scripts that put no spaces between words, and so on.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
UNSEEN = r"\p{Default_Ignorable_Code_Point}"
APOSTROPHES = "'’‘‛ʼʻ´′＇"

# Trade marks are no part of a name, and the Arabic tatweel only stretches a word.
_DROPPED = regex.compile(f"[{UNSEEN}™℠®©\u0640]")
_LOOK_ALIKES = {
    **dict.fromkeys(APOSTROPHES, "'"),
    **dict.fromkeys("—―⸺⸻", " - "),
    **dict.fromkeys("−⁃", "-"),
    **dict.fromkeys("・･‧", "·"),
    **dict.fromkeys("\t\u1680\u2800", " "),
    "♯": "#",
}
# Small capitals and white-on-black letters, which Unicode's own normal forms leave alone.
_STYLED_LETTER = regex.compile(
    r"(?:LATIN LETTER SMALL CAPITAL|NEGATIVE \w+ LATIN CAPITAL LETTER) ([A-Z])"
)


class Translation(dict[int, str]):
    """A table for `str.translate` that works out each character when it first meets it."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def __missing__(self, code: int) -> str:
        self[code] = self._translate(chr(code))
        return self[code]


def _plain_character(character: str) -> str:
    if character in _LOOK_ALIKES:
        return _LOOK_ALIKES[character]
    if _DROPPED.match(character):
        return ""
    if unicodedata.category(character) == "Pd":
        return "-"
    if styled := _STYLED_LETTER.fullmatch(unicodedata.name(character, "")):
        letter: str = styled[1]
        return letter.lower() if character.islower() else letter
    return unicodedata.normalize("NFKC", character)


_PLAIN = Translation(_plain_character)


def plain(text: str) -> str:
    """Keep case, accents and punctuation, but nothing unseen or styled. Offsets move."""
    if text.isascii():
        return text.replace("\t", " ")
    return unicodedata.normalize("NFC", text.translate(_PLAIN))
