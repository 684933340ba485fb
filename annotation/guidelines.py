"""What reviewers are told, unless a lead has written guidelines of their own."""

from importlib.resources import files


def default_guidelines() -> dict[str, str]:
    """Give them for each kind of mention that a team can choose."""
    folder = files("annotation.studio.screen")
    common = folder.joinpath("review.txt").read_text("utf-8")
    return {
        kind: folder.joinpath(f"{kind}.txt").read_text("utf-8") + "\n" + common
        for kind in ("concepts", "names")
    }
