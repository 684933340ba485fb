"""Score links made from raw text: were the mentions found, and linked to the right entity?"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, get_args

from msgspec import Struct

from db.common.records import Post, Thread
from linker.evaluation.intervals import Estimate, ratio
from linker.metrics import Correction, Edit, Tally, corrections, tally_links, tally_spans
from linker.results import Link


class Scores(Struct):
    """Precision, recall and F1, with their 95% `intervals`. Incomplete posts give recall alone."""

    precision: float | None
    recall: float
    f1: float | None
    intervals: dict[str, tuple[float, float]]


class PerPost(Struct):
    """ConEL-2's measure, in which a name that is repeated in one post counts once."""

    detection: Scores
    linking: Scores


class Recall(Struct):
    """The scores of posts that are not complete."""

    mentions: int
    detection: Scores
    linking: Scores


class EndToEnd(NamedTuple):
    """The scores from raw text, with the corrections behind them."""

    detector: str
    complete_posts: int
    detection: Scores
    linking: Scores
    per_post: PerPost
    corrections: Estimate | None
    errors: dict[str, int]
    incomplete_posts: Recall | None
    edits: list[tuple[Thread, Post, Edit]]

    @property
    def titles(self) -> set[str]:
        """The candidates of the wrong links."""
        return {
            candidate.entity
            for *_, edit in self.edits
            if edit.link
            for candidate in edit.link.candidates
        }


class Marked(NamedTuple):
    """A labelled post, with the links that were predicted for it."""

    thread: Thread
    post: Post
    links: list[Link]


def _scores(
    posts: Sequence[Marked],
    tally: Callable[[Post, list[Link], bool], Tally],
    *,
    per_post: bool = False,
) -> Scores:
    tallies = [tally(marked.post, marked.links, per_post) for marked in posts]
    right, threads = [t.right for t in tallies], [marked.thread.id for marked in posts]
    estimates = {"recall": ratio(right, [t.gold for t in tallies], threads)}
    if all(marked.post.complete for marked in posts):
        estimates["precision"] = ratio(right, [t.predicted for t in tallies], threads)
        estimates["f1"] = ratio(right, [(t.predicted + t.gold) / 2 for t in tallies], threads)
    values = {name: score.value for name, score in estimates.items()}
    intervals = {name: score.interval for name, score in estimates.items() if score.interval}
    return Scores(values.get("precision"), values["recall"], values.get("f1"), intervals)


def score_end_to_end(threads: Sequence[Thread], links: Iterable[Link], detector: str) -> EndToEnd:
    """Score links against the complete posts, or against the others if there are none."""
    by_post = defaultdict(list)
    for link in links:
        by_post[link.thread, link.post].append(link)
    posts = [Marked(t, post, by_post[t.id, post.id]) for t in threads for post in t.posts]
    complete = [marked for marked in posts if marked.post.complete]
    others = [marked for marked in posts if not marked.post.complete and marked.post.mentions]
    recall = None
    if others:
        mentions = sum(len(marked.post.mentions) for marked in others)
        recall = Recall(mentions, _scores(others, tally_spans), _scores(others, tally_links))
    scored = complete or others
    edits = [list(corrections(marked.post, marked.links)) for marked in scored]
    golds = [len(marked.post.mentions) for marked in scored]
    effort = ratio(
        [100 * len(post_edits) for post_edits in edits], golds, [m.thread.id for m in scored]
    )
    placed = [
        (m.thread, m.post, edit)
        for m, post_edits in zip(scored, edits, strict=True)
        for edit in post_edits
    ]
    return EndToEnd(
        detector=detector,
        complete_posts=len(complete),
        detection=_scores(scored, tally_spans),
        linking=_scores(scored, tally_links),
        per_post=PerPost(
            _scores(scored, tally_spans, per_post=True), _scores(scored, tally_links, per_post=True)
        ),
        corrections=effort if complete else None,
        errors={kind: sum(e.kind == kind for *_, e in placed) for kind in get_args(Correction)},
        incomplete_posts=recall,
        edits=placed,
    )
