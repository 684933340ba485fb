"""List the corpus's mentions, and relabel many at once."""

from annotation.outcomes import ListedMention, Relabelled
from quorael_builder.extras import needs
from quorael_builder.workspace import Workspace, opened


@needs("store")
def mentions(
    workspace: Workspace,
    *,
    name: str | None = None,
    entity: str | None = None,
    nil: bool = False,
    rejected: bool = False,
) -> list[ListedMention]:
    """List the mentions with a name or a label, in context, and who labelled them."""
    from annotation.review.mentions import Filter, find_mentions

    with opened(workspace) as stores:
        wanted = Filter(name, entity, nil, rejected)
        return [match.listed for match in find_mentions(stores, wanted, with_rejected=bool(name))]


@needs("store")
def relabel(
    workspace: Workspace,
    *,
    name: str | None = None,
    entity: str | None = None,
    nil: bool = False,
    rejected: bool = False,
    to: str | None = None,
    to_nil: bool = False,
    reject: bool = False,
    undo: bool = False,
    yes: bool = False,
) -> Relabelled:
    """Give one label to all that `mentions` lists, or `undo` the last time. It acts with `yes`."""
    from annotation.review.mentions import Filter
    from annotation.review.relabelling import decision, to_change, undo_relabelling
    from db.corpus.relabelling import store_relabelling

    with opened(workspace, alone=True) as stores:
        if undo:
            return undo_relabelling(stores, is_meant=yes)
        label = decision(stores, to, to_nil=to_nil, reject=reject)
        changing = to_change(stores, Filter(name, entity, nil, rejected), label)
        if yes:
            store_relabelling(stores.corpus, [(match.mention, label) for match in changing])
    return Relabelled(len(changing), yes, [match.listed for match in changing])
