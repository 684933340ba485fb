"""Pre-link a corpus, on every core or in every process of a launch."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial

from annotation.prefill.prelinking import Method, Prefiller
from db.corpus.database import THREADS_PER_BATCH
from db.corpus.exporting.splits import assign_splits
from db.corpus.labels.prelinks import PrelinkedText, store_prelinks
from db.corpus.stores import Stores
from db.io.batches import batched
from db.io.locks import require_unchanged
from db.io.progress import progress
from db.io.workers import on_workers
from linker.encoders.processes import from_main_process, is_main_process, share, worker_settings
from linker.ranking.baselines import PriorRanker

logger = logging.getLogger(__name__)

OpenStores = Callable[[], AbstractContextManager[Stores]]

# With fewer threads, starting other processes takes longer than they save.
WORTH_WORKERS = 500
# What a worker opens stays open until it ends.
_WORKER_RESOURCES = ExitStack()


def _worker(
    open_stores: OpenStores, method: Method
) -> Callable[[list[str]], tuple[list[PrelinkedText], Counter[str]]]:
    return Prefiller(_WORKER_RESOURCES.enter_context(open_stores()), method).prelink


def prelink_corpus(
    stores: Stores, method: Method, thread_ids: Sequence[str] | None, open_stores: OpenStores
) -> Counter[str]:
    """`open_stores` opens the same stores in another process."""
    corpus, prefiller, counts = stores.corpus, Prefiller(stores, method), Counter[str]()
    ids = corpus.thread_ids() if thread_ids is None else thread_ids
    from_main_process(partial(assign_splits, corpus, ids))
    from_main_process(stores.update_references)
    batches = list(batched(ids, THREADS_PER_BATCH))
    # A network uses every core by itself.
    is_plain = isinstance(method.model.ranker, PriorRanker) and method.detector == "dictionary"
    can_spread = is_plain and not (method.retrievers or method.model.card)
    workers = worker_settings(is_network=False) if can_spread and len(ids) >= WORTH_WORKERS else []
    if len(workers) > 1:
        results = on_workers(partial(_worker, open_stores, method), batches, workers)
    else:
        results = share(prefiller.prelink, batches)
    with progress("Pre-linking", len(batches)) as advance:
        for texts, found in results:
            if is_main_process():
                require_unchanged()
                store_prelinks(corpus, texts)
            counts += found
            advance(1)
    if counts["threads"] and not counts["mentions"] and method.detector != "none":
        logger.warning(
            f"No mention was found. The knowledge base is in the language {stores.language!r}; "
            "check that the posts are too, and try one of their names with `qbuild kb lookup`."
        )
    return counts
