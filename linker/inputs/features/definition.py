"""How a feature is defined. None may look at a label, or at a candidate's place in its list."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from numpy.typing import ArrayLike

from linker.inputs.comparison import Comparison

Subject = TypeVar("Subject")


class Feature(NamedTuple):
    """A named input of the feature ranker.

    `group` is prior, base, name, context, memory, or the kind of auxiliary data that it reads.
    `subject` computes, once for each mention, what several features need. `value` turns that into
    one number for each candidate, or one for all. Where the subject is None, the value is 0.
    `start` is a fixed weight beside the learned ones, so that a ranker works untrained.
    """

    name: str
    group: str
    subject: Callable[[Comparison], Any]
    value: Callable[[Any], ArrayLike]
    start: float = 0.0


def define(
    group: str,
    subject: Callable[[Comparison], Subject | None],
    **values: Callable[[Subject], ArrayLike],
) -> list[Feature]:
    """Define features named `GROUP.KEYWORD`. Once released, a name must keep its meaning."""
    return [Feature(f"{group}.{name}", group, subject, value) for name, value in values.items()]
