"""`site rename` and `site remove`."""

from typing import Annotated

from typer import Argument, Context, Option

from quorael_builder.api import corpus as api
from quorael_builder.commands.options import Json, qbuild, workspace_of
from quorael_builder.console import show

Site = Annotated[str, Argument(help="A site, as `qbuild status` lists it.")]


def rename(
    context: Context,
    site: Site,
    new_name: Annotated[str, Argument(help="A name that no other site has, or the site's host.")],
    as_json: Json = False,
) -> None:
    """Give a site another name. Its labels, splits and tasks stay.

    Example: qbuild site rename dump history.stackexchange.com
    """
    changed = api.rename_site(workspace_of(context), site, new_name)
    lines = [f"{changed.threads:,} threads now belong to {new_name}."]
    show(changed, lines, f"{qbuild(context)} status", as_json=as_json)


def remove(
    context: Context,
    site: Site,
    yes: Annotated[
        bool, Option("--yes", help="Remove it even if it was sent for review, with its reviews.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Delete a site's threads, with their labels."""
    changed = api.remove_site(workspace_of(context), site, yes=yes)
    lines = [f"Removed {changed.threads:,} threads of {site}."]
    show(changed, lines, f"{qbuild(context)} status", as_json=as_json)
