"""Bring a Label Studio project that an earlier qbuild made up to date."""

from typing import Any

# The first guidelines described the plain screen. A lead's own are never replaced.
_FIRST_GUIDELINES = "Everything is right: press Ctrl+Enter."


def upgrade_project(project: Any, config: str, guidelines: str) -> dict[str, Any]:
    """Give the fields to change, from today's labeling configuration and guidelines."""
    changes = {}
    if "qb-screen" not in project.label_config:
        changes["label_config"] = config
    if _FIRST_GUIDELINES in (project.expert_instruction or ""):
        changes["expert_instruction"] = guidelines
    return changes
