"""The one loop over resamples: the folds of cross-validation and of a comparison, and the draws of the bootstrap."""

import math
import pickle
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from fastsubset.running.options import Run, read_run

Item = TypeVar("Item")
Result = TypeVar("Result")

# Results are taken in order, so enough must be under way that a slow one holds nobody up.
_AHEAD_OF_A_THREAD, _AHEAD_OF_AN_EXECUTOR = 8, 128


def each_resample(
    work: Callable[[Item, Run], Result],
    items: Iterable[Item],
    total: int,
    run: Run,
    place: Callable[[int], str] | None = None,
    *,
    side_by_side: bool = False,
    share_time: bool = True,
) -> Generator[Result, None, None]:
    """`work` on each of `total` items, in their order. An error says at which `place` it arose, by default a fold.

    One at a time, each has all the threads. Side by side, each has one thread or one worker of the executor; close the
    generator to stop them. Each has an equal part of the time left; or else, without `share_time`, a TimeoutError
    comes in the place of the first result that is too late.
    """
    place = place or (lambda at: f"the training rows of fold {at + 1} of {total}")
    if side_by_side and (run.executor or run.n_jobs > 1):
        results = _on_executor(work, items, run) if run.executor else _on_threads(work, items, run)
    else:
        results = (
            work(item, share_of(run, total - at if share_time else 1)) for at, item in enumerate(items)
        )
    with closing(results):
        for at in range(total):
            try:
                result = next(results)
            except ValueError as error:
                raise ValueError(f"In {place(at)}: {error}") from error
            yield result
            if not share_time and at + 1 < total and run.elapsed > run.time_limit:
                raise TimeoutError


def share_of(run: Run, searches_left: int) -> Run:
    """The run of the next search: no bar of its own, and an equal part of the time left."""
    spent = run.elapsed
    return replace(run, progress=False, time_limit=spent + (run.time_limit - spent) / searches_left)


@dataclass(frozen=True)
class _StoppableRun(Run):
    """Ctrl-C reaches only the main thread, which then ends the searches of the others by using up their time."""

    stop: threading.Event = field(default_factory=threading.Event)

    @property
    def elapsed(self) -> float:
        return math.inf if self.stop.is_set() else super().elapsed


def _on_threads(
    work: Callable[[Item, Run], Result], items: Iterable[Item], run: Run
) -> Generator[Result, None, None]:
    alone = _StoppableRun(n_jobs=1, progress=False, started=run.started, time_limit=math.inf)
    with ThreadPoolExecutor(run.n_jobs, thread_name_prefix="fastsubset") as threads:
        try:
            futures = (threads.submit(work, item, alone) for item in items)
            yield from _in_order(futures, _AHEAD_OF_A_THREAD * run.n_jobs, run)
        finally:
            alone.stop.set()


def _on_executor(
    work: Callable[[Item, Run], Result], items: Iterable[Item], run: Run
) -> Generator[Result, None, None]:
    # As bytes, since Dask would search the arguments for its own objects, and rebuild them.
    copy, executor = pickle.dumps(work), cast(Executor, run.executor)
    futures = (executor.submit(_work_elsewhere, copy, pickle.dumps(item)) for item in items)
    return _in_order(futures, _AHEAD_OF_AN_EXECUTOR, run)


def _work_elsewhere(work: bytes, item: bytes) -> Any:
    return pickle.loads(work)(pickle.loads(item), read_run(n_jobs=1, progress=False))


def _in_order(futures: Iterator[Future[Result]], ahead: int, run: Run) -> Generator[Result, None, None]:
    pending: deque[Future[Result]] = deque()
    try:
        for future in futures:
            pending.append(future)
            if len(pending) > ahead:
                yield _result_of(pending.popleft(), run)
        while pending:
            yield _result_of(pending.popleft(), run)
    finally:
        for future in pending:
            future.cancel()


def _result_of(future: Future[Result], run: Run) -> Result:
    while not future.done():
        if run.elapsed > run.time_limit:
            raise TimeoutError
        wait([future], timeout=0.1)  # Ctrl-C does not end every kind of wait
    return future.result()
