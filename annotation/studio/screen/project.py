"""What a project shows for all its tasks: the layout, the guidelines and the task list."""

import re
from html import escape
from importlib.resources import files

from jinja2 import Template

from annotation.review.layouts import SLOTS
from db.corpus.stored_threads import TaskKind

# Label Studio shows only the predictions of the project's first version, so it never changes.
MODEL_VERSION = "qbuild"
_UNLISTED_DATA = ("key", "thread", "text", "m", "palette", "screen")
_UNLISTED_FACTS = (
    "inner_id annotations_results annotations_ids predictions_score predictions_model_versions "
    "predictions_results total_predictions cancelled_annotations file_upload storage_filename "
    "created_at updated_at updated_by avg_lead_time draft_exists"
).split()
_HIDDEN = [f"tasks:data.{name}" for name in _UNLISTED_DATA] + [
    f"tasks:{name}" for name in _UNLISTED_FACTS
]
TASK_LIST = {
    "title": "Threads",
    "type": "list",
    "target": "tasks",
    "hiddenColumns": {
        "explore": _HIDDEN,
        "labeling": [*_HIDDEN, "tasks:completed_at", "tasks:annotators", "tasks:total_annotations"],
    },
    "columnsWidth": {"tasks:data.title": 480},
}


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def label_config(marker: str) -> str:
    """`marker` is a class name by which the project is found again, even if it is renamed."""
    return str(Template(_read("config.xml.j2"), autoescape=True).render(marker=marker, slots=SLOTS))


def instructions(kind: TaskKind, guidelines: str) -> str:
    """Turn the guidelines from plain paragraphs into HTML."""
    text = f"{_read(f'{kind}.txt')}\n\n{guidelines}" if kind != "review" else guidelines
    paragraphs = re.split(r"\n\s*\n", text.strip())
    return "".join(f"<p>{escape(text).replace(chr(10), '<br>')}</p>" for text in paragraphs)
