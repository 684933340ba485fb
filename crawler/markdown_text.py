"""Make a post's text from its Markdown, by way of the HTML that a site would show."""

from markdown_it import MarkdownIt

from crawler.html_text import Text, html_to_text, storable

_WITH_TAGS, _WITHOUT_TAGS = (MarkdownIt("js-default", {"html": html}) for html in (True, False))


def markdown_to_text(markdown: str, *, has_tags: bool = True) -> Text:
    """Where a site allows no HTML, `<b>` is just text."""
    return html_to_text((_WITH_TAGS if has_tags else _WITHOUT_TAGS).render(storable(markdown)))
