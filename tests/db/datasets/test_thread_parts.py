"""A long thread's parts hold all of it, once."""

from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from db.datasets import thread_parts
from db.datasets.thread_parts import PART_CHARACTERS, parts_of
from db.records import Mention, Post, Thread, text_thread

LIMIT = 40


@st.composite
def posts(draw):
    text = draw(st.text("ab .\n😀", min_size=1, max_size=150))
    starts = draw(st.sets(st.integers(0, len(text) - 1), max_size=4))
    mentions = [Mention(start, min(start + 5, len(text))) for start in sorted(starts)]
    return text, mentions


def small_parts(thread):
    with patch.multiple(thread_parts, PART_CHARACTERS=LIMIT, _LONGEST_REPEATED_QUESTION=10):
        return parts_of(thread)


def own_posts(parts):
    return [
        (post, part.starts[post.id])
        for part in parts
        for post in part.thread.posts
        if post.id in part.starts
    ]


@given(st.lists(posts(), min_size=1, max_size=6))
def test_every_character_and_given_mention_is_in_one_part_at_its_place(drawn):
    raw = [Post(id=str(at), kind="answer", text=text) for at, (text, _) in enumerate(drawn)]
    parts, joined = small_parts(Thread(id="t", posts=raw)), dict.fromkeys((p.id for p in raw), "")
    for piece, start in own_posts(parts):
        assert start == len(joined[piece.id])
        joined[piece.id] += piece.text
    assert list(joined.values()) == [text for text, _ in drawn]
    for part in parts:
        assert part.characters <= LIMIT
        assert len({post.id for post in part.thread.posts}) == len(part.thread.posts)

    for post, (_, mentions) in zip(raw, drawn, strict=True):
        post.mentions = mentions
    found = [
        (piece.id, mention.start + start, mention.end + start)
        for piece, start in own_posts(small_parts(Thread(id="t", posts=raw)))
        for mention in piece.mentions
    ]
    assert found == [(post.id, *mention.span) for post in raw for mention in post.mentions]


def test_each_part_of_many_answers_has_the_question():
    thread = text_thread("Which pump?")
    thread.posts += [Post(id=str(at), kind="answer", text="x" * 1000) for at in range(100)]
    assert [(part.thread.posts[0].text, len(part.starts)) for part in parts_of(thread)] == [
        ("Which pump?", 40),
        ("Which pump?", 39),
        ("Which pump?", 22),
    ]


def test_a_post_is_cut_at_a_paragraph_and_code_stays_code():
    half = "word " * (PART_CHARACTERS // 8) + "\n\n"
    thread = text_thread(half * 2)
    thread.posts[0].code = [(len(half) - 10, len(half) + 4)]
    first, second = (part.thread.posts[0] for part in parts_of(thread))
    assert (first.text, second.text) == (half, half)
    assert (first.code, second.code) == ([(len(half) - 10, len(half))], [(0, 4)])
