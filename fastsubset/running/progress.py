"""How long a job has to go: its forecast, the progress bar, and the refusal or warning if no end is in sight.

The forecast is Knuth's estimate of the size of a tree (Mathematics of Computation 29, 1975). A probe follows one
random task, then one of those that it leaves, and so on to the end. The work of each, over the chance of reaching
it, is an unbiased estimate of the whole.
"""

import contextlib
import math
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fastsubset.kernels.jit.simd import LANES
from fastsubset.kernels.subsets import OPEN
from fastsubset.running.job import Interrupted, Job, Task
from fastsubset.running.options import Run

_PROBES, _PROBE_BUDGET, _BRIEF_WORK = 16, 500_000, 1e8
_LONGEST_PROBE = 0.1  # seconds, for a progress bar


def _probe(
    job: Job, tasks: list[Task], random: np.random.Generator, deadline: float, enough: float = math.inf
) -> tuple[float, float]:
    """One estimate of the work in `tasks`, in the kernels' rough nanoseconds; and the work that it took."""
    estimate, work, stands_for = 0.0, 0, 1.0
    while tasks and stands_for < 1e100 and estimate < enough and time.monotonic() < deadline:
        sizes = job.log_work(tasks)
        chances = np.exp(sizes - sizes.max())
        chances /= chances.sum()
        chosen = random.choice(len(tasks), p=chances)
        stands_for /= float(chances[chosen])
        tasks, spent, _ = job.work_apart([tasks[chosen]], _PROBE_BUDGET)
        estimate, work = estimate + stands_for * spent, work + spent
    return estimate, work


def probed_seconds(job: Job, tasks: list[Task], enough: float = math.inf) -> float:
    """Their time on one core, or at least `enough`. It counts work and reads no clock, so every run agrees."""
    random, total, spent, most = np.random.default_rng(0), 0.0, 0.0, 1e9 * enough * _PROBES
    for count in range(1, _PROBES + 1):
        estimate, work = _probe(job, tasks, random, math.inf, _PROBES * most)
        total, spent = total + estimate, spent + work
        # Where single steps are long, all the probes could take longer than the tasks themselves.
        if total >= most or spent > max(total / count / 4, _BRIEF_WORK):
            break
    return 1e-9 * total / count


class Forecast:
    """A running mean of probes, for a progress bar."""

    def __init__(self) -> None:
        self._ends: list[float] = []
        self._random = np.random.default_rng(0)

    def seconds_left(self, job: Job, tasks: list[Task], now: float, n_jobs: int) -> float:
        began = time.thread_time()
        estimate, work = _probe(job, tasks, self._random, time.monotonic() + _LONGEST_PROBE)
        seconds = estimate * (time.thread_time() - began) / max(work, 1)
        self._ends = [end for end in self._ends[-20:] if end > now] + [now + seconds / n_jobs]
        return sum(self._ends) / len(self._ends) - now


class ProbedJob(Job):
    """One that skips most subsets by bounds, so that their number says little and its time has to be probed."""

    @cached_property
    def _forecast(self) -> Forecast:
        return Forecast()

    def seconds_left(self, tasks: list[Task], unfinished: list[Task], seconds: float, n_jobs: int) -> float:
        return (
            math.inf
            if self.has_long_steps
            else self._forecast.seconds_left(self, unfinished, seconds, n_jobs)
        )


WALK_RATE = 8e8 * LANES
"""Subsets a second on one core, roughly."""

DAY = 86_400.0
# A walk of single columns that should take fewer seconds ends within a day: even if it has to fit every subset by
# itself, and if they are independent.
_SURELY_SHORT, _SHORT_IF_INDEPENDENT = 2.0, 300.0


def _is_wide(job: Job, root: Task, at_best: float) -> bool:
    """A step takes the cube of its term's width, and wide terms leave fewer subsets to share the set-up of a task."""
    n_terms = Job.count_subsets(job, root).bit_length() - 1
    width = np.count_nonzero(root.state == OPEN) / max(n_terms, 1)
    subsets = min(at_best * WALK_RATE, job.count_subsets(root))
    return bool(subsets / WALK_RATE * width**4 > _SHORT_IF_INDEPENDENT)


def expected_seconds(job: Job, root: Task, at_best: float, run: Run, independent: bool) -> float:
    """`at_best`, which holds for independent single columns, or more where that could decide a refusal."""
    short = _SHORT_IF_INDEPENDENT if independent else _SURELY_SHORT
    if (
        run.open_ended
        or at_best >= DAY * run.n_jobs
        or (at_best <= short and not _is_wide(job, root, at_best))
    ):
        return at_best
    try:
        return max(at_best, probed_seconds(job, [root]))
    except KeyboardInterrupt:
        raise Interrupted() from None


def check_duration(what: str, count: float, core_seconds: float, run: Run, advice: str) -> None:
    """Raise ValueError if visiting `count` subsets, in `core_seconds` on one core, would take over a day."""
    seconds = core_seconds / run.n_jobs
    if seconds > DAY and not run.open_ended:
        amount = "over 1e+150" if count >= 1e150 else f"{count:.3g}"
        threads = "one thread" if run.n_jobs == 1 else f"{run.n_jobs} threads"
        raise ValueError(
            f"{what} would visit {amount} subsets, which takes about {format_duration(seconds)} on {threads}. {advice}"
        )


QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.25
_ENDLESS_AFTER = 30.0
_IN_SIGHT = 600.0
_NOT_THE_USER = ("fastsubset.", "contextlib")


def format_duration(seconds: float) -> str:
    for unit, length, limit in (("s", 1, 90), ("min", 60, 90), ("hours", 3600, 48), ("days", 86400, 730)):
        if seconds < length * limit:
            return f"{seconds / length:.0f} {unit}"
    years = seconds / (365.25 * 86400)
    return f"{years:,.0f} years" if years < 1e6 else f"{years:.0e} years"


def _wants_bar(run: Run) -> bool:
    """As the user said, or else whether someone is watching."""
    if run.progress is not None:
        return run.progress
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def user_level() -> int:
    """The `stacklevel` at which a warning from the caller points at the user's own line."""
    frame, level = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USER):
        frame, level = frame.f_back, level + 1
    return level


class _Bar:
    """It appears when it is drawn, and leaves no trace when it is closed."""

    def __init__(self) -> None:
        self._line: Any = None

    def draw(self, share: float, seconds_left: float, status: str) -> None:
        left = (
            f"about {format_duration(seconds_left)} left" if seconds_left < math.inf else "time left unknown"
        )
        text = ", ".join(filter(None, [left, status]))
        if self._line is None:
            from tqdm import tqdm

            ordered = "{percentage:3.0f}% |{bar:15}| {desc}"
            self._line = tqdm(total=1.0, bar_format=ordered, leave=False, dynamic_ncols=True, desc=text)
        self._line.n = min(max(share, 0.0), 1.0)
        self._line.set_description_str(text)

    def close(self) -> None:
        if self._line is not None:
            self._line.close()
            self._line = None


class Progress:
    def __init__(self, job: Job, tasks: list[Task], run: Run) -> None:
        self._job, self._run, self._tasks = job, run, tasks
        self._shown = _wants_bar(run)
        self._may_warn = job.advice is not None and min(run.time_limit, run.work_limit) == math.inf
        self._began = run.elapsed
        self._due = (0.0 if run.progress else QUIET_SECONDS) if self._shown else self._began + _ENDLESS_AFTER
        self.bar = _Bar()

    def is_due(self) -> bool:
        return (self._shown or self._may_warn) and self._run.elapsed >= self._due

    def update(self, unfinished: list[Task], n_workers: int) -> None:
        before = time.monotonic()
        spent = self._run.elapsed - self._began
        if self._run.work_limit < math.inf:  # a forecast does some of the work, which would change the result
            left = spent * max(self._run.work_limit / max(self._job.spent, 1) - 1, 0)
        else:
            left = self._job.seconds_left(self._tasks, unfinished, spent, n_workers)
        self._due = self._run.elapsed + max(_REDRAW_SECONDS, 40 * (time.monotonic() - before))
        if self._may_warn and spent >= _ENDLESS_AFTER and left > _IN_SIGHT:
            self._may_warn = False
            self.bar.close()
            status = self._job.status(unfinished)
            warnings.warn(
                f"This search has no end in sight ({status}). {self._job.advice}", stacklevel=user_level()
            )
        if self._shown:
            left = min(left, self._run.time_limit - self._run.elapsed)
            self.bar.draw(spent / max(spent + left, 1e-9), left, self._job.status(unfinished))


@contextlib.contextmanager
def counting(total: int, noun: str, run: Run) -> Iterator[Callable[..., None]]:
    """One bar for `total` pieces of work, such as searches. Yields the function to call after each."""
    done, over = 0, threading.Event()

    def count(pieces: int = 1) -> None:
        nonlocal done
        done += pieces

    def draw() -> None:
        if not run.progress and over.wait(QUIET_SECONDS - run.elapsed):
            return
        with contextlib.closing(_Bar()) as bar:
            while True:
                left = run.elapsed * (total - done) / done if done else math.inf
                status = f"{done} of {total} {noun}, {format_duration(run.elapsed)} so far"
                bar.draw(done / total, left, status)
                if over.wait(_REDRAW_SECONDS):
                    return

    if not _wants_bar(run):
        yield count
        return
    # A thread of its own, so that the bar appears and its clock runs during one long search.
    drawing = threading.Thread(target=draw, name="fastsubset-progress", daemon=True)
    drawing.start()
    try:
        yield count
    finally:
        over.set()
        drawing.join()
