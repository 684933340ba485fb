"""Take a forgotten person's text off the server."""

from annotation.studio.client import Studio
from annotation.studio.pull import Puller
from annotation.studio.push import project_marker
from db.corpus.forgetting import TASKS_TO_REMOVE
from db.corpus.with_kb import Stores


def remove_forgotten_tasks(stores: Stores, studio: Studio) -> int:
    """Pull first, so that the reviews of the other posts are kept. Returns how many tasks went."""
    corpus, removed = stores.corpus, 0
    if not (keys := set(corpus.recall(TASKS_TO_REMOVE) or ())):
        return 0
    markers = [project_marker(corpus, "review"), project_marker(corpus, "adjudication")]
    if projects := [project for marker in markers for project in studio.find_projects(marker)]:
        Puller(stores).pull_server(studio)
    for project in projects:
        for task in [
            each for each in studio.tasks(project, "total_annotations") if each.key in keys
        ]:
            studio.delete_task(task.id)
            removed += 1
    corpus.remember(TASKS_TO_REMOVE, None)
    return removed
