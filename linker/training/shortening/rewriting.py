"""Choose a balanced set of finds, and write the short names into their threads."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from statistics import mode

from msgspec import UNSET
from msgspec.structs import replace

from db.common.records import Mention, Post, Thread
from db.datasets.splits import draw
from linker.spans import longest_first
from linker.training.shortening.finding import Find, FullNames

MAX_PER_PAGE = 20


def _balanced(finds: Iterable[Find]) -> list[Find]:
    """Take as many of one name's finds as can be, with the same number for two or more pages."""
    by_page = defaultdict(list)
    for find in finds:
        by_page[find.entity].append(find)
    pages = sorted((group[:MAX_PER_PAGE] for group in by_page.values()), key=len, reverse=True)
    options = (
        [find for group in pages[:count] for find in group[: len(pages[count - 1])]]
        for count in range(2, len(pages) + 1)
    )
    return max(options, key=len, default=[])


def choose_finds(finds: Iterable[Find]) -> dict[str, Find]:
    """Give threads one find each, so that a name alone cannot tell its page.

    With one label in a thread, folds can keep both threads and names apart.
    """
    by_name: dict[str, dict[str, Find]] = defaultdict(dict)
    for find in sorted(finds, key=lambda find: draw("shortened", " ".join(find[:3]))):
        by_name[find.name.lower()][find.thread] = find
    chosen: dict[str, Find] = {}
    # A rare name has few threads to choose from, so it chooses first.
    for group in sorted(by_name.values(), key=len):
        free = (find for find in group.values() if find.thread not in chosen)
        # A name has one spelling, since a capital could give its page away.
        spelling = mode(find.name for find in group.values())
        chosen |= {find.thread: find._replace(name=spelling) for find in _balanced(free)}
    return chosen


def shorten_post(post: Post, find: Find) -> Post:
    """Copy a post with the short name, in any case and inside other names too.

    The first place of the find is its only mention.
    """
    repeats = [
        match.span()
        for words in {post.text[start:end] for start, end in find.spans}
        if " " in words
        for match in re.finditer(rf"(?<!\w){re.escape(words)}(?=s?\b)", post.text, re.IGNORECASE)
    ]
    edits, text = sorted([*find.spans, *longest_first(repeats, find.spans)]), post.text
    for start, end in reversed(edits):
        text = text[:start] + find.name + text[end:]

    def moved(place: int) -> int:
        return place + sum(len(find.name) - (end - start) for start, end in edits if end <= place)

    start, end = find.spans[0]
    mention = Mention(moved(start), moved(end), find.entity, "shortened")
    code = [(moved(start), moved(end)) for start, end in post.code or ()]
    return replace(post, text=text, mentions=[mention], code=code or UNSET)


def _title(post: Post) -> str:
    return post.text.partition("\n")[0]


def _retitle(thread: Thread, titles: Mapping[str, str]) -> None:
    """A question's title also stands in the topics and histories of other threads."""
    authors = [post.author for post in thread.posts if post.author]
    lists = [topic.questions for topic in thread.topics]
    for listed in lists + [
        group for author in authors for group in (author.asked, author.answered)
    ]:
        listed[:] = [titles.get(title, title) for title in listed]


def shortened_threads(
    read: Callable[[], Iterable[Thread]], full_names: FullNames
) -> Iterator[Thread]:
    """Yield the threads that get a label. `read` gives fresh threads, with authors' links."""
    chosen = choose_finds(find for thread in read() for find in full_names.finds(thread))
    titles = {
        _title(post): _title(shorten_post(post, find))
        for thread in read()
        if (find := chosen.get(thread.id))
        for post in thread.posts
        if post.kind == "question" and post.id == find.post
    }
    for thread in read():
        if find := chosen.get(thread.id):
            thread.posts = [
                shorten_post(post, find) if post.id == find.post else replace(post, mentions=[])
                for post in thread.posts
            ]
            _retitle(thread, titles)
            yield thread
