"""Push and pull 2,000 threads with a real Label Studio, beside a bare SDK import of them."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from label_studio_sdk import LabelStudio as Client

import quorael_builder as qb
from annotation.studio.pull import LOOK_BACK
from annotation.studio.push import build_tasks
from annotation.studio.screen.project import label_config
from db.corpus.labels.tasks import tasks_of_kind
from db.io.batches import batched
from quorael_builder.workspace import opened
from tests.support.studio import LabelStudio, corrected, project_of
from tests.support.threads import write_rows


def prefilled(folder, threads):
    """Threads of 16 mentions, as in the paper, each with five candidates."""
    workspace = qb.Workspace(folder / "workspace")
    entities = [
        {
            "title": f"Name{n // 5} ({n})",
            "description": "A thing of some kind. " * 3,
            "anchors": {f"Name{n // 5}": n % 5 + 1},
        }
        for n in range(5000)
    ]
    rows = [
        {
            "thread": n,
            "text": " ".join(
                f"We saw Name{(n * 31 + post * 4 + at) % 1000} on day {n}." for at in range(4)
            ),
        }
        for n in range(threads)
        for post in range(4)
    ]
    qb.import_entities(workspace, write_rows(folder / "entities.jsonl", entities))
    qb.crawl(workspace, write_rows(folder / "threads.jsonl", rows))
    qb.prefill(workspace, detector="dictionary")
    return workspace


def timed(function):
    started = time.perf_counter()
    return function(), time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2000)
    threads = parser.parse_args().threads
    with tempfile.TemporaryDirectory() as scratch, LabelStudio(Path(scratch, "server")) as server:
        os.environ.update(LABEL_STUDIO_URL=server.url, LABEL_STUDIO_API_KEY=server.token)
        workspace = prefilled(Path(scratch), threads)
        pushed, pushing = timed(lambda: qb.push(workspace))
        with opened(workspace) as stores:
            keys = {task.key for task in tasks_of_kind(stores.corpus, "review")}
            batches = stores.corpus.thread_batches(stores.corpus.thread_ids())
            tasks = [built.task for batch in batches for built in build_tasks(stores, batch, keys)]
        sdk = Client(base_url=server.url, api_key=server.token, timeout=600)
        bare = sdk.projects.create(title="Bare import", label_config=label_config("bare")).id
        _, importing = timed(
            lambda: [
                sdk.projects.import_tasks(bare, request=batch) for batch in batched(tasks, 250)
            ]
        )
        print(
            f"push of {pushed.sent:,} tasks {pushing:.1f} s; bare import {importing:.1f} s; "
            f"{pushing / importing:.2f} x"
        )

        # Importing reviewed copies is much quicker than submitting each annotation.
        server.lead.call("DELETE", f"/api/projects/{project_of(pushed)}/tasks/")
        for batch in batched(tasks, 250):
            server.lead.call(
                "POST",
                f"/api/projects/{project_of(pushed)}/import",
                json=[t | {"annotations": [{"result": corrected(t)}]} for t in batch],
            )
        time.sleep(LOOK_BACK.total_seconds() + 2)
        pulled, full = timed(lambda: qb.pull(workspace))
        _, idle = timed(lambda: qb.pull(workspace))
        print(
            f"pull of {pulled.reviews:,} reviews {full:.1f} s; with nothing new {idle:.2f} s; "
            f"{idle / full:.3f} x"
        )


if __name__ == "__main__":
    main()
