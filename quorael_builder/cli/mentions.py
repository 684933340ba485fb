"""`review mentions` and `review relabel`."""

from collections import Counter
from typing import Annotated

from typer import Context, Option

from annotation.outcomes import ListedMention
from quorael_builder.api import review as api
from quorael_builder.cli.console import counts, show, table
from quorael_builder.cli.options import EntityTitle, Json, Name, Nil, qbuild, workspace_of

_SHOWN_CHANGES = 10

Rejected = Annotated[bool, Option("--rejected", help='Those marked "not a mention".')]


def _label(mention: ListedMention) -> str:
    labels = " / ".join(mention.labels)
    return f"disputed: {labels}" if mention.state == "disputed" else labels


def _table(listed: list[ListedMention]) -> list[str]:
    rows = [
        (m.post, f"{m.before}[{m.text}]{m.after}", _label(m), ", ".join([m.source, *m.reviewers]))
        for m in listed
    ]
    return table([("Post", "Mention", "Label", "By"), *rows]) if rows else []


def mentions(
    context: Context,
    name: Name = None,
    entity: EntityTitle = None,
    nil: Nil = False,
    rejected: Rejected = False,
    as_json: Json = False,
) -> None:
    """List mentions in context, with their labels and who gave them.

    Example: qbuild review mentions --name Fed
    """
    listed = api.mentions(
        workspace_of(context), name=name, entity=entity, nil=nil, rejected=rejected
    )
    lines = [*_table(listed), *counts("Labels", Counter(map(_label, listed)))]
    step = f"{qbuild(context)} review relabel, to give them all one label"
    show({"mentions": listed}, lines or ["There is no such mention."], step, as_json=as_json)


def relabel(
    context: Context,
    name: Name = None,
    entity: EntityTitle = None,
    nil: Nil = False,
    rejected: Rejected = False,
    to: Annotated[str | None, Option(metavar="TITLE", help="Link them to this entity.")] = None,
    to_nil: Annotated[bool, Option("--to-nil", help="Mark them NIL.")] = False,
    reject: Annotated[bool, Option("--reject", help='Mark them "not a mention".')] = False,
    undo: Annotated[bool, Option("--undo", help="Take the last relabelling back.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do it, and do not only show it.")] = False,
    as_json: Json = False,
) -> None:
    """Make one decision for every mention of a name or an entity.

    Example: qbuild review relabel --name Fed --to "Federal Reserve" --yes
    """
    done = api.relabel(
        workspace_of(context),
        name=name,
        entity=entity,
        nil=nil,
        rejected=rejected,
        to=to,
        to_nil=to_nil,
        reject=reject,
        undo=undo,
        yes=yes,
    )
    lines, labels = _table(done.mentions[:_SHOWN_CHANGES]), Counter(map(_label, done.mentions))
    if not undo:
        lines += counts("Their labels until now", labels)
        lines.append(f"{'Changed' if yes else 'This would change'} {done.count:,} mentions.")
    elif done.made_at:
        lines += counts("Their names", Counter(mention.text for mention in done.mentions))
        lines += counts("The labels that it gave", labels)
        lines.append(
            f"{'Took back' if yes else 'This would take back'} the relabelling of "
            f"{done.made_at:%Y-%m-%d %H:%M} UTC, on {done.count:,} mentions."
        )
    else:
        lines.append("There is no relabelling to take back.")
    start = qbuild(context)
    step = f"{start} review push, to refresh the tasks, or {start} link, to refresh the links"
    show(done, lines, step if yes else "run it again with --yes", as_json=as_json)
