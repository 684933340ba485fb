"""Tables that the terminal and the HTML page both show. The first row of each is its header."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from annotation.outcomes import RoundEffort
from linker.evaluation.metrics import Scores
from linker.evaluation.scores import Evaluation

if TYPE_CHECKING:
    from annotation.review.quality import Quality


Rows = list[tuple[object, ...]]


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def _interval(bounds: tuple[float, float] | None, fmt: Callable[[float], str] = percent) -> str:
    if bounds is None:
        return "no interval: no two threads differ"
    return f"95% interval {fmt(bounds[0])} to {fmt(bounds[1])}"


def score_rows(evaluation: Evaluation) -> Rows:
    """List an evaluation's scores as name, value and note. These rows need no header."""
    if not evaluation.mentions:
        return _end_to_end_rows(evaluation)
    abstaining, hard = evaluation.abstaining, evaluation.prior_wrong
    detail = (
        f"{evaluation.correct} right of {evaluation.mentions}; {_interval(evaluation.interval)}"
    )
    recall_note = f"{evaluation.among_candidates} mentions"
    headline = "Accuracy on pre-linked threads" if evaluation.prelinked else "Accuracy"
    rows: Rows = [
        (headline, percent(evaluation.accuracy), detail),
        ("The prior's accuracy", percent(evaluation.prior_accuracy), ""),
        ("Gold among the candidates", percent(evaluation.candidate_recall), recall_note),
        ("Accuracy on those", percent(evaluation.accuracy_among_candidates), ""),
        ("Where the prior is wrong", percent(hard.accuracy), f"{hard.mentions} mentions"),
    ]
    if evaluation.nil_mentions and (with_nil := evaluation.with_nil):
        rows.append(("Accuracy with NIL", percent(with_nil.value), _interval(with_nil.interval)))
    if unseen := evaluation.unseen_entities:
        rows.append(("On unseen entities", percent(unseen.accuracy), f"{unseen.mentions} mentions"))
    if drafted := evaluation.drafted:
        note = f"{drafted.mentions} mentions, counted nowhere else"
        rows.append(("On pre-linked threads", percent(drafted.accuracy), note))
    rows += [
        (f"On the type {name}", percent(share.accuracy), f"{share.mentions} mentions")
        for name, share in evaluation.by_type.items()
    ]
    note = f"{abstaining.abstained} times; recall {percent(abstaining.recall)}"
    rows.append(("Precision of abstaining", percent(abstaining.precision), note))
    rows.append(("Calibration error", percent(evaluation.calibration_error), ""))
    return rows + _end_to_end_rows(evaluation)


def _score_row(name: str, scores: Scores) -> tuple[str, str, str]:
    headline = "recall" if scores.f1 is None else "f1"
    interval = _interval(scores.intervals.get(headline))
    if scores.f1 is None:
        return f"{name} recall", percent(scores.recall), interval
    parts = f"precision {percent(scores.precision)}, recall {percent(scores.recall)}"
    return f"{name} F1", percent(scores.f1), f"{interval}; {parts}"


def _end_to_end_rows(evaluation: Evaluation) -> Rows:
    if not (evaluation.detection and evaluation.linking):
        return []
    note = f"spans by {evaluation.detector}; {evaluation.complete_posts} complete posts"

    def pair(label: str, detection: Scores, linking: Scores) -> Rows:
        rows: Rows = [_score_row(f"{label}detection".capitalize(), detection)]
        # A set of spans alone has no links to score.
        if evaluation.mentions:
            rows.append(_score_row(f"{label}linking".capitalize(), linking))
        return rows

    rows: Rows = [("From raw text", "", note), *pair("", evaluation.detection, evaluation.linking)]
    if per_post := evaluation.per_post:
        rows += pair("Each name once a post, ", per_post.detection, per_post.linking)
    if evaluation.corrections_per_100 is not None:
        interval = _interval(evaluation.corrections_interval, "{:.1f}".format)
        rows.append(
            ("Corrections per 100 mentions", f"{evaluation.corrections_per_100:.1f}", interval)
        )
    rows += [
        (f"Errors: {kind}", count, "") for kind, count in (evaluation.errors or {}).items() if count
    ]
    if evaluation.complete_posts and (others := evaluation.incomplete_posts):
        rows += pair("In incomplete posts, ", others.detection, others.linking)
    return rows


def _decimal(value: float | None, places: int) -> str:
    return "n/a" if value is None else f"{value:.{places}f}"


def _with_header(rows: Rows, *header: str) -> Rows:
    """Put a header above the rows, if there are any."""
    return [header, *rows] if rows else []


def agreement_rows(quality: "Quality") -> Rows:
    """How far reviewers agree, overall and by pair."""
    rows: Rows = []
    for name, measured in (("pre-linked", quality.prelinked), ("blind", quality.blind)):
        for who, agreement in {"all": measured.overall, **measured.pairs}.items():
            if agreement.spans:
                shares = percent(agreement.span_f1), percent(agreement.link_agreement)
                rows.append((name, who, agreement.spans, *shares, _decimal(agreement.alpha, 3)))
    return _with_header(rows, "Threads", "Reviewers", "Spans", "Span F1", "Same link", "Alpha")


def reviewer_rows(quality: "Quality") -> Rows:
    """Each reviewer's amount of work, pace and share of changes."""
    rows: Rows = []
    for name, reviewer in quality.reviewers.items():
        pace, changed = _decimal(reviewer.seconds_per_mention, 1), percent(reviewer.share_changed)
        rows.append((name, reviewer.threads, pace, changed, len(reviewer.too_quick)))
    return _with_header(rows, "Reviewer", "Threads", "Seconds a mention", "Changed", "Too quick")


def draft_rows(quality: "Quality") -> Rows:
    """Each source of pre-links, scored against the reviewers' labels."""
    rows: Rows = [
        (source, draft.mentions, *map(percent, (draft.precision, draft.recall, draft.accuracy)))
        for source, draft in quality.drafts.items()
    ]
    return _with_header(rows, "Draft", "Reviewed mentions", "Precision", "Recall", "Accuracy")


def round_rows(rounds: Sequence[RoundEffort]) -> Rows:
    """The corrections that each round of review needed."""
    rows: Rows = []
    for effort in rounds:
        rate = _decimal(effort.corrections_per_100, 0)
        rows.append((effort.round or "earlier", effort.threads, effort.mentions, rate))
    return _with_header(rows, "Round", "Threads", "Mentions", "Corrections per 100")
