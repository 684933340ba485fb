"""Time a function in a fresh process, with the peak memory of it and its children."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

DATA = Path(os.environ.get("BENCHMARK_DATA") or Path(__file__).parents[2] / "shared" / "data")


class Measured(NamedTuple):
    seconds: float
    mebibytes: float
    result: Any


def _watched(function, arguments):
    peak, done, process = 0, threading.Event(), psutil.Process()

    def watch():
        nonlocal peak
        while not done.wait(0.1):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - started
    done.set()
    return Measured(seconds, max(peak, process.memory_info().rss) / 2**20, result)


def measure(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_watched, function, arguments).result()
