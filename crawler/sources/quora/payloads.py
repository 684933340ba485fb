"""Recover the JSON that Quora embeds in its pages, or sends after them in parts."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import ValidationError, convert

from crawler.errors import SHAPE_ERRORS, Fields
from crawler.job import Job

_PAYLOAD = re.compile(
    r'inlineQueryResults\.results\["(\w{1,200})"\](?:\.push\(|\s?=\s?)("[^"\\]*+(?:\\.[^"\\]*+)*+")'
)
_MAX_INDEX = 10_000


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return old if new is None else new


def _graft(tree: Any, path: list[Any], data: Any) -> Any:
    if not path:
        return _merged(tree, data)
    step, *rest = path
    if isinstance(step, int):
        if not 0 <= step < _MAX_INDEX:
            raise IndexError(step)
        tree = convert(tree or [], list)
        tree += [None] * (step + 1 - len(tree))
    else:
        tree = convert(tree or {}, dict)
        tree.setdefault(step, None)
    tree[step] = _graft(tree[step], rest, data)
    return tree


def assemble(parts: Iterable[str], job: Job) -> Any:
    """Merge each part's `data` into the first one, at its `path`."""
    root: Any = {}
    for text in parts:
        try:
            part = Fields(json.loads(text), {"path": list[int | str]})
            root = _graft(root, part.get("path", []), part.get("data"))
        except (ValidationError, *SHAPE_ERRORS):
            job.skipped["damaged parts of Quora pages"] += 1
    return root


def page_roots(html: str, job: Job) -> Iterator[Any]:
    queries: dict[str, list[str]] = {}
    for query, literal in _PAYLOAD.findall(html):
        with job.skipping():
            queries.setdefault(query, []).append(json.loads(literal))
    return (assemble(parts, job) for parts in queries.values())


def reply_root(body: str, job: Job) -> Any:
    """Read a GraphQL reply: one JSON object, or a multipart body with one on each of some lines."""
    parts = [line for line in body.split("\n") if line.startswith("{")]
    return assemble([body] if body.lstrip().startswith("{") else parts, job)
