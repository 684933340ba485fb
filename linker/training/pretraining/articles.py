"""Make threads of an encyclopedia's articles: short posts, written as casually as people write."""

import random
import re
from collections.abc import Callable, Iterator

from db.common.names import name_key, singulars, without_qualifier
from db.common.records import Mention, Post, Thread, Topic
from db.kb.excerpts import Excerpt, Paragraph
from linker.spans import first_that_fit, longest_first, phrases
from linker.training.pretraining.silver import capitalised_runs

LOWER_CASE_SHARE = 0.35
SHORTENED_SHARE = 0.2
TOPIC_SHARE = 0.5
_SENTENCE_END = re.compile(r"(?<=[a-z0-9)]{2}[.!?]) (?=[A-Z])")

Resolve = Callable[[str], str]


def _labelled(
    paragraph: Paragraph, meanings: dict[str, str], resolve: Resolve, language: str
) -> list[Mention]:
    """An article links a name once, so its other occurrences get that link too."""
    targets = {(start, end): resolve(target) for start, end, target in paragraph.links}
    repeats = {
        span: meanings[form]
        for span, key in phrases(paragraph.text, language)
        for form in (*singulars(key), key)
        if form in meanings
    }
    spans = [*first_that_fit(targets), *longest_first(repeats, targets)]
    return [Mention(*span, (repeats | targets)[span]) for span in sorted(spans)]


def _pieces(text: str, mentions: list[Mention], rng: random.Random) -> Iterator[tuple[int, int]]:
    """Cut a paragraph into one or two sentences at a time."""
    cuts = [gap.start() for gap in _SENTENCE_END.finditer(text)]
    start = 0
    for cut in cuts:
        if rng.random() < 0.7 and not any(m.start < cut < m.end for m in mentions):
            yield start, cut
            start = cut + 1
    yield start, len(text)


def _post(text: str, mentions: list[Mention], piece: tuple[int, int], rng: random.Random) -> Post:
    """Copy a piece of a paragraph, with some names cut down to their last word."""
    post, (done, end) = Post(id="", kind="answer", text="", complete=True), piece
    for mention in (given for given in mentions if piece[0] <= given.start < end):
        name = text[mention.start : mention.end]
        last = name.rpartition(" ")[2]
        if len(last) > 3 and last.isalpha() and rng.random() < SHORTENED_SHARE:
            name = last
        post.text += text[done : mention.start] + name
        post.mentions.append(Mention(len(post.text) - len(name), len(post.text), mention.entity))
        done = mention.end
    post.text += text[done:end]
    # An unlinked name may well be a mention: its page is just missing.
    unlinked = longest_first(capitalised_runs(post.text), [m.span for m in post.mentions])
    post.neighbours = [Mention(*span) for span in unlinked]
    return post


def article_posts(
    excerpt: Excerpt, resolve: Resolve, language: str, rng: random.Random
) -> list[list[Post]]:
    """Give the posts of each paragraph."""
    by_count = sorted(excerpt.anchors, key=lambda anchor: anchor[2])
    meanings = {name_key(name): resolve(target) for name, target, _ in by_count if len(name) > 2}
    meanings[name_key(without_qualifier(excerpt.title))] = excerpt.title
    made = []
    for paragraph in excerpt.paragraphs:
        mentions = _labelled(paragraph, meanings, resolve, language)
        pieces = list(_pieces(paragraph.text, mentions, rng))
        made.append([_post(paragraph.text, mentions, piece, rng) for piece in pieces])
    return made


def as_thread(title: str, posts: list[Post], rng: random.Random) -> Thread:
    is_lower = rng.random() < LOWER_CASE_SHARE
    for at, post in enumerate(posts):
        post.id, post.kind = str(at), "answer" if at else "question"
        if is_lower and len(post.text.lower()) == len(post.text):
            post.text = post.text.lower()
    topics = [Topic(without_qualifier(title).lower())] if rng.random() < TOPIC_SHARE else []
    return Thread(id=title, topics=topics, posts=posts)
