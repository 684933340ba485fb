"""How like a mention a candidate's names are, from the scores that the retrievers gave it."""

from collections.abc import Sequence

from db.common.records import Candidate

LETTERS_SHARE = 0.25
# A remembered name's scores have this before their names.
REMEMBERED = "remembered "
# How often the mention's very name was labelled with a candidate, or with NIL.
LABELS, NIL_LABELS = "labels", "NIL labels"


def blend(letters: float, meaning: float | None) -> float:
    """Join the similarity by letters and that by embedding into one."""
    return letters if meaning is None else LETTERS_SHARE * letters + (1 - LETTERS_SHARE) * meaning


def likeness(candidate: Candidate) -> float | None:
    """Give the similarity of its nearest listed or remembered name, if it was found by one."""
    scores = candidate.scores
    if "letters" not in scores and candidate.via != "memory":
        return None
    kinds = [prefix for prefix in ("", REMEMBERED) if f"{prefix}letters" in scores]
    blends = (blend(scores[f"{kind}letters"], scores.get(f"{kind}meaning")) for kind in kinds)
    return max(blends, default=1.0)


def label_counts(candidates: Sequence[Candidate]) -> list[float]:
    """Count the labels that the mention's name has for each candidate, and last those for NIL."""
    nil = max((candidate.scores.get(NIL_LABELS, 0) for candidate in candidates), default=0)
    return [*(candidate.scores.get(LABELS, 0) for candidate in candidates), nil]
