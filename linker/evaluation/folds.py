"""Cross-validation by thread."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from db.common.errors import MissingStepError
from db.common.records import Dataset, Thread
from db.datasets.splits import deal_folds, hold_out


def labelled_threads(threads: Sequence[Thread]) -> list[Thread]:
    return [thread for thread in threads if any(m.is_labelled for _, m in thread.mentions())]


def fold_datasets(dataset: Dataset, count: int, learned: Collection[str] = ()) -> Iterator[Dataset]:
    """Yield the dataset split anew for each fold: 70/10/20 when there are five.

    The `learned` threads, which a model to go on from has seen, only ever stand in train.
    """
    seen = [thread for thread in dataset.threads if thread.id in learned]
    threads = labelled_threads([thread for thread in dataset.threads if thread.id not in learned])
    folds = deal_folds(threads, count)
    if min(map(len, folds)) < 2:
        raise MissingStepError(
            f"{dataset.name} has {len(threads)} threads with labels that no model was trained "
            f"on, too few different ones for {count} folds. Label more threads, or lower --folds."
        )
    for test in folds:
        others = [thread for fold in folds if fold is not test for thread in fold]
        train, dev = hold_out(others, 1 / 8)
        resplit = [replace(thread, split="train") for thread in seen + train]
        resplit += [replace(thread, split="dev") for thread in dev]
        resplit += [replace(thread, split="test") for thread in test]
        yield replace(dataset, threads=resplit)
