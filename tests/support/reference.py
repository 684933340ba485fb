"""Generate docs/commands.md from the commands' own help."""

from typer.main import get_command

from quorael_builder.cli import app


def _sections(command, name):
    yield f"## {name}\n"
    yield (command.help or "").replace("Example: ", "Example:\n\n    ") + "\n"
    rows = [
        (
            "| "
            f"`{' / '.join(each.opts + each.secondary_opts) if each.opts[0].startswith('-') else each.metavar or each.name.upper()}` | {each.help or ''} |"
        )
        for each in command.params
    ]
    yield from ["| Argument | |", "|---|---|", *rows, ""] if rows else []
    for child_name, child in getattr(command, "commands", {}).items():
        yield from _sections(child, f"{name} {child_name}")


def command_reference():
    head = [
        "# Commands\n",
        (
            "This page is generated from `--help`. Results go to standard output; progress and "
            "warnings go to"
        ),
        "standard error. A mistake exits with 1, and a wrong flag with 2.\n",
    ]
    return "\n".join([*head, *_sections(get_command(app), "qbuild")])


if __name__ == "__main__":
    print(command_reference(), end="")
