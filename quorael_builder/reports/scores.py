"""Tables that the terminal and the HTML page both show. The first row of each is its header."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from annotation.outcomes import RoundEffort
from linker.evaluation.end_to_end import Scores
from linker.evaluation.scores import Evaluation
from quorael_builder.console import percent

if TYPE_CHECKING:
    from annotation.review.quality import Quality

Rows = list[tuple[object, ...]]


def _interval(ends: tuple[float, float] | None, spell: Callable[[float], str] = percent) -> str:
    if ends is None:
        return "no interval: no two threads differ"
    return f"95% interval {spell(ends[0])} to {spell(ends[1])}"


def score_rows(found: Evaluation) -> Rows:
    """These rows need no header."""
    abstaining, hard = found.abstaining, found.prior_wrong
    right = f"{found.correct} right of {found.mentions}; {_interval(found.interval)}"
    among = f"{found.among_candidates} mentions"
    rows: Rows = [
        ("Accuracy", percent(found.accuracy), right),
        ("The prior's accuracy", percent(found.prior_accuracy), ""),
        ("Gold among the candidates", percent(found.candidate_recall), among),
        ("Accuracy on those", percent(found.accuracy_among_candidates), ""),
        ("Where the prior is wrong", percent(hard.accuracy), f"{hard.mentions} mentions"),
    ]
    if found.nil_mentions and (with_nil := found.with_nil):
        rows.append(("Accuracy with NIL", percent(with_nil.value), _interval(with_nil.interval)))
    if unseen := found.unseen_entities:
        rows.append(("On unseen entities", percent(unseen.accuracy), f"{unseen.mentions} mentions"))
    if own := found.drafted:
        note = f"{own.mentions} mentions, counted nowhere else"
        rows.append(("On threads that it drafted", percent(own.accuracy), note))
    rows += [
        (f"On the type {name}", percent(share.accuracy), f"{share.mentions} mentions")
        for name, share in found.by_type.items()
    ]
    note = f"{abstaining.abstained} times; recall {percent(abstaining.recall)}"
    rows.append(("Precision of abstaining", percent(abstaining.precision), note))
    rows.append(("Calibration error", percent(found.calibration_error), ""))
    return rows + _end_to_end_rows(found)


def _score_row(name: str, scores: Scores) -> tuple[str, str, str]:
    headline = "recall" if scores.f1 is None else "f1"
    interval = _interval(scores.intervals.get(headline))
    if scores.f1 is None:
        return f"{name} recall", percent(scores.recall), interval
    parts = f"precision {percent(scores.precision)}, recall {percent(scores.recall)}"
    return f"{name} F1", percent(scores.f1), f"{interval}; {parts}"


def _end_to_end_rows(found: Evaluation) -> Rows:
    if not (found.detection and found.linking):
        return []
    rows: Rows = [
        ("From raw text", "", f"spans by {found.detector}; {found.complete_posts} complete posts")
    ]
    rows += [_score_row("Detection", found.detection), _score_row("Linking", found.linking)]
    if found.corrections_per_100 is not None:
        interval = _interval(found.corrections_interval, "{:.1f}".format)
        rows.append(("Corrections per 100 mentions", f"{found.corrections_per_100:.1f}", interval))
    rows += [
        (f"Errors: {kind}", count, "") for kind, count in (found.errors or {}).items() if count
    ]
    if found.complete_posts and (others := found.incomplete_posts):
        rows.append(_score_row("In incomplete posts, detection", others.detection))
        rows.append(_score_row("In incomplete posts, linking", others.linking))
    return rows


def _decimal(value: float | None, places: int) -> str:
    return "n/a" if value is None else f"{value:.{places}f}"


def _headed(rows: Rows, *header: str) -> Rows:
    """A table without rows needs no header."""
    return [header, *rows] if rows else []


def agreement_rows(quality: "Quality") -> Rows:
    rows: Rows = []
    for name, measured in (("pre-linked", quality.prelinked), ("blind", quality.blind)):
        for who, each in {"all": measured.overall, **measured.pairs}.items():
            if each.spans:
                shares = percent(each.span_f1), percent(each.link_agreement)
                rows.append((name, who, each.spans, *shares, _decimal(each.alpha, 3)))
    return _headed(rows, "Threads", "Reviewers", "Spans", "Span F1", "Same link", "Alpha")


def reviewer_rows(quality: "Quality") -> Rows:
    rows: Rows = []
    for name, each in quality.reviewers.items():
        pace, changed = _decimal(each.seconds_per_mention, 1), percent(each.share_changed)
        rows.append((name, each.threads, pace, changed, len(each.too_quick)))
    return _headed(rows, "Reviewer", "Threads", "Seconds a mention", "Changed", "Too quick")


def draft_rows(quality: "Quality") -> Rows:
    rows: Rows = [
        (source, each.mentions, *map(percent, (each.precision, each.recall, each.accuracy)))
        for source, each in quality.drafts.items()
    ]
    return _headed(rows, "Draft", "Reviewed mentions", "Precision", "Recall", "Accuracy")


def round_rows(rounds: Sequence[RoundEffort]) -> Rows:
    rows: Rows = []
    for effort in rounds:
        rate = _decimal(effort.corrections_per_100, 0)
        rows.append((effort.round or "earlier", effort.threads, effort.mentions, rate))
    return _headed(rows, "Round", "Threads", "Mentions", "Corrections per 100")
