"""Time a function in a fresh process, with the peak memory of it and its children."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

DATA = Path(os.environ.get("BENCHMARK_DATA") or Path(__file__).parents[2] / "shared" / "data")


class Measured(NamedTuple):
    seconds: float
    mebibytes: float
    result: Any


def _timed(function, arguments):
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, psutil.Process().memory_info().rss, result


def measure(function, *arguments):
    """Memory is watched from outside, so that watching takes no time from the function."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        process, peak = psutil.Process(pool.submit(os.getpid).result()), 0
        running = pool.submit(_timed, function, arguments)
        while not wait([running], 0.1).done:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
    seconds, last, result = running.result()
    return Measured(seconds, max(peak, last) / 2**20, result)
