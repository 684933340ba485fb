"""Generate docs/commands.md from the commands' own help."""

from typer.main import get_command

from quorael_builder.cli import app


def _spelling(parameter):
    if parameter.opts[0].startswith("-"):
        return " / ".join(parameter.opts + parameter.secondary_opts)
    return parameter.metavar or parameter.name.upper()


def _sections(command, name):
    yield f"## {name}\n"
    yield (command.help or "").replace("Example: ", "Example:\n\n    ") + "\n"
    rows = [f"| `{_spelling(each)}` | {each.help or ''} |" for each in command.params]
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
