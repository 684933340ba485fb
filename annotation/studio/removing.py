"""Take a forgotten person's text off the server."""

from annotation.studio.client import Studio
from annotation.studio.pull import Puller
from db.corpus.state import TASKS_TO_REMOVE
from db.corpus.with_kb import Stores


def remove_forgotten_tasks(stores: Stores, studio: Studio) -> int:
    """Pull first, so that the reviews of the other posts are kept. Returns how many tasks went."""
    if not (keys := TASKS_TO_REMOVE.read(stores.corpus)):
        return 0
    if projects := studio.find_projects(stores.corpus):
        Puller(stores).pull_server(studio)
    tasks = (task for project in projects for task in studio.tasks(project, "total_annotations"))
    forgotten = [task for task in tasks if task.key in keys]
    for task in forgotten:
        studio.delete_task(task.id)
    TASKS_TO_REMOVE.write(stores.corpus, None)
    return len(forgotten)
