"""Small MediaWiki dumps."""

import bz2
import gzip
from html import escape

NASTY = 'A$AP <img src=x onerror=window.hacked=1> "quoted" & $text'
# An import takes bare tags out of a description. Escaped ones reach the screen.
NASTY_ENTRY = {"title": NASTY, "description": escape(NASTY)}
LINKS = (
    "[[Python (programming language)|Python]] " * 3
    + (
        "[[Pythonidae|Python]] [[Java (programming language)|Java]] [[Java (programming "
        "language)|Java]] [[Java]] "
    )
    + "[[Michael Jordan|Jordan]] [[Michael Jordan|Jordan]] [[Michael I. Jordan|Jordan]] [[Linux]] "
    + (
        "[[gradient descent]] [[bus]]es [[USA|US]] [[America]] [[Mercury]] [[Outside page]] "
        "[[Loop one]] [[today]] "
    )
    + "[[Category:Things]] [[File:A.jpg|thumb|see [[Linux]]]] [[de:Seite]] <!-- [[Hidden]] -->"
)
# A text that starts with ">" is a redirect to the rest.
PAGES = {
    "Python (programming language)": (
        "{{Short description|General-purpose programming language}}'''Python''' is a language."
    ),
    "Pythonidae": "The '''pythons''' are a family of snakes.",
    "Java (programming language)": "'''Java''' is an object-oriented language.",
    "Java": "'''Java''' is an island of Indonesia.",
    "Michael Jordan": "'''Michael Jordan''' is a basketball player.",
    "Michael I. Jordan": "'''Michael Jordan''' is a machine-learning researcher.",
    "Linux": "'''Linux''' is a family of operating systems.",
    "Gradient descent": "'''Gradient descent''' minimises a function.",
    "Django (web framework)": "'''Django''' is a web framework.",
    "Django framework": ">Django (web framework)",
    "United States": "The '''United States''' is a country.",
    "USA": ">United States",
    "America": ">USA",
    "Loop one": ">Loop two",
    "Loop two": ">Loop one",
    "Bus": "A '''bus''' is a vehicle.",
    "Today": "'''Today''' is this day. " + "It is today. " * 80,
    "Café": "A '''café''' serves coffee.",
    "Albert Einstein": "'''Albert Einstein''' was a physicist.",
    "Artificial general intelligence": (
        "'''Artificial general intelligence''' matches people at any task."
    ),
    "Mercury (planet)": "'''Mercury''' is a planet.",
    "Mercury": (
        "'''Mercury''' may be:\n* [[Mercury (planet)]], near the [[Sun]]\n* "
        "[[Quicksilver]]\n{{disambiguation}}"
    ),
    "Links": f"This page holds the links.\n== All ==\n{LINKS}",
}
HEADER = (
    '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" '
    'xml:lang="en"><siteinfo><dbname>testwiki</dbname>'
    '<case>first-letter</case><namespaces><namespace key="0" /><namespace '
    'key="14">Category</namespace></namespaces></siteinfo>\n'
)


def page_xml(page_id, title, text):
    redirect = f'<redirect title="{escape(text[1:])}" />' if text.startswith(">") else ""
    return (
        f"<page><title>{escape(title)}</title><ns>0</ns><id>{page_id}</id>{redirect}<revision><id>{page_id}</id>"
        f"<timestamp>2026-02-03T00:00:00Z</timestamp><origin>{page_id}</origin><text>{escape(text)}</text></revision></page>\n"
    )


def write_dump(path, pages, *, first_id=1, header=HEADER):
    """A .bz2 is written as a multistream file, with a stream for each page."""
    parts = [
        header,
        *(page_xml(at, *page) for at, page in enumerate(pages.items(), first_id)),
        "</mediawiki>\n",
    ]
    pack = {".bz2": bz2.compress, ".gz": gzip.compress}.get(path.suffix, bytes)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(pack(part.encode()) for part in parts))
    return path
