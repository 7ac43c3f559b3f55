"""What the runner needs to know of any search or sum, and the tasks that are still to be done."""

import contextlib
import functools
import heapq
import itertools
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.kernels.exact_sum import UNIT, exact_sum_of, exact_totals, merged, new_exact_sum
from fastsubset.kernels.subsets import COUNT, IN, OPEN, OUT, SPENT, RuleTable, Tasks, new_tasks
from fastsubset.running.checkpoint_file import array, entry, expect

# Past this many waiting tasks the newest go first, which keeps memory polynomial.
_CROWDED = 20_000
MAX_BATCH = 64
_UNIT_BITS, _LARGEST_BITS = UNIT.bit_length() - 1, 1060


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a search. `result` holds the best models so far, or None if there are none yet."""

    def __init__(self, result: Any = None) -> None:
        super().__init__()
        self.result = result


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def interruptible(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Ctrl-C raises `Interrupted` even before the search, while the data are read, factored or ordered."""

    @functools.wraps(function)
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        try:
            return function(*arguments, **options)
        except Interrupted:
            raise
        except KeyboardInterrupt:
            raise Interrupted() from None

    return call


class Task(NamedTuple):
    """One row of `kernels.subsets.Tasks`."""

    state: Bytes
    bounds: Floats
    lead: int

    def of_size(self, size: int) -> "Task":
        """The part of the task whose models have this size."""
        return self._replace(bounds=np.where(np.arange(len(self.bounds)) == size, self.bounds, np.inf))


def load_stack(stack: Tasks, tasks: list[Task]) -> None:
    """Put `tasks` on a kernel's stack, the first on top."""
    for place, task in enumerate(reversed(tasks)):
        stack.states[place], stack.bounds[place], stack.leads[place] = task
    stack.counters[COUNT], stack.counters[SPENT] = len(tasks), 0


def unload_stack(stack: Tasks) -> list[Task]:
    count = stack.counters[COUNT]
    return unpack(stack.states[:count], stack.bounds[:count], stack.leads[:count]) if count else []


def pack(tasks: list[Task]) -> tuple[Bytes, Floats, Ints]:
    """The states, bounds and leads, with a row for each task."""
    states, bounds, leads = zip(*tasks, strict=True) if tasks else ((), (), ())
    return np.array(states, np.uint8), np.array(bounds, np.float64), np.array(leads, np.int64)


def unpack(states: Bytes, bounds: Floats, leads: Ints) -> list[Task]:
    # Copies, or one waiting task would keep the memory of all.
    rows = zip(states, bounds, leads.tolist(), strict=True)
    return [Task(state.copy(), bound.copy(), lead) for state, bound, lead in rows]


class Frontier:
    """Tasks, lowest priority first."""

    def __init__(self, tasks: Iterable[Task], priority: Callable[[Task], float]) -> None:
        self._priority = priority
        self._heap: list[tuple[float, int, Task]] = []
        self._age = itertools.count(step=-1)
        self.extend(tasks)

    def __len__(self) -> int:
        return len(self._heap)

    def __iter__(self) -> Iterator[Task]:
        return (task for _, _, task in self._heap)

    def extend(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            key = -1.0 if len(self._heap) > _CROWDED else self._priority(task)
            heapq.heappush(self._heap, (key, next(self._age), task))

    def take(self, count: int) -> list[Task]:
        return [heapq.heappop(self._heap)[2] for _ in range(min(count, len(self._heap)))]


class Job(ABC):
    """A kernel and the result that it accumulates. Any number of threads may call `work` at once."""

    def __init__(self, rules: RuleTable, n_sizes: int, stack_growth: int) -> None:
        self.rules, self.n_columns, self.n_sizes = rules, len(rules.position), n_sizes
        self._capacity = 2 * (MAX_BATCH + stack_growth + 4)
        self.stop = np.zeros(1, np.int64)
        """Set while slices are being abandoned. A kernel with long steps looks at it."""
        self._idle: list[tuple[Tasks, Any]] = []
        self.spent = 0
        """The work done so far by all threads, in the kernels' rough nanoseconds."""

    def task(self, state: Bytes) -> Task:
        """The task that covers every completion of `state`."""
        return Task(state, np.zeros(self.n_sizes), len(state))

    def work(self, tasks: list[Task], budget: int) -> tuple[list[Task], int]:
        """Spend about `budget` nanoseconds on up to `MAX_BATCH` tasks; return what is left and what was spent."""
        try:
            stack, workspace = self._idle.pop()
        except IndexError:
            stack, workspace = new_tasks(self._capacity, self.n_columns, self.n_sizes), self.new_workspace()
        load_stack(stack, tasks)
        self.run_kernel(stack, workspace, budget)
        left, spent = unload_stack(stack), int(stack.counters[SPENT])
        self._idle.append((stack, workspace))
        self.spent += spent
        return tasks if self.stop[0] else left, spent

    def work_apart(self, tasks: list[Task], budget: int) -> tuple[list[Task], int, Any]:
        """`work`, but what must not count twice is left out of the result, and returned for `record`."""
        return *self.work(tasks, budget), None

    def record(self, part: Any) -> None:  # noqa: B027
        """Add a part from `work_apart` to the result."""

    @abstractmethod
    def new_workspace(self) -> Any:
        """One thread's scratch memory."""

    @abstractmethod
    def run_kernel(self, stack: Tasks, workspace: Any, budget: int) -> None: ...

    def priority(self, task: Task) -> float:
        """The lowest goes first. Those with low bounds hold the best models and the largest share of the gap."""
        return float(task.bounds.min())

    def split(self, task: Task) -> list[Task]:
        """Tasks that together cover `task`, for threads that would otherwise wait."""
        return [task]

    @property
    def has_long_steps(self) -> bool:
        """Whether a slice may overrun by more than a moment, and may therefore have to be abandoned."""
        return False

    @contextlib.contextmanager
    def abandoning(self) -> Iterator[None]:
        """Within this, slices under way end at once, and give back their tasks undone."""
        self.stop[0] = 1
        try:
            yield
        finally:
            self.stop[0] = 0

    def seconds_left(self, tasks: list[Task], unfinished: list[Task], seconds: float, n_jobs: int) -> float:
        """An estimate, given that it took `seconds` to get from `tasks` to `unfinished`."""
        whole, left = (sum(map(self.count_subsets, part)) for part in (tasks, unfinished))
        return (
            seconds * (left / (whole - left))
            if whole - left > 0 and left < 10**200 * (whole - left)
            else math.inf
        )

    def count_subsets(self, task: Task) -> int:
        """How many subsets a task covers, if its rules are ignored."""
        undecided = task.state == OPEN
        last_of_term = self.rules.position[self.rules.sibling] <= self.rules.position
        return 1 << int(np.count_nonzero(undecided & last_of_term))

    def log_work(self, tasks: list[Task]) -> Floats:
        """For each task a guess at the log of its work, but for a constant."""
        return np.array([math.log(max(self.count_subsets(task), 1)) for task in tasks])

    def status(self, tasks: list[Task]) -> str:
        """What to show beside the progress bar while `tasks` are unfinished."""
        return ""

    advice: str | None = None
    """How to shorten the job, for one that can be endless and is never refused."""


class PortableJob(Job):
    """A job that can be shared out among pickled copies, and saved.

    A copy carries neither its result nor its scratch memory. A saved stage is in terms of the input's columns, with
    nothing of the kernels' storage.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": []}

    def limits(self) -> Any:
        """What a copy should know of the result so far."""

    @abstractmethod
    def restart(self, limits: Any) -> None:
        """Begin a copy's result afresh, given the original's `limits`."""

    @abstractmethod
    def findings(self) -> Any:
        """The result since then."""

    @abstractmethod
    def absorb(self, findings: Any, deadline: float = math.inf) -> bool:
        """Add the `findings` of a copy; or return False if the monotonic clock passes `deadline` first.

        The copy's tasks then count as not done.
        """

    def save(self, tasks: list[Task]) -> dict[str, Any]:
        """The stage for a checkpoint: these tasks, and the result of all other subsets."""
        states, bounds, _ = pack(tasks)
        return {
            "states": states.reshape(len(tasks), self.n_columns)[:, self.rules.column_at],
            "bounds": bounds.reshape(len(tasks), self.n_sizes),
        }

    def restore(self, stage: Any, root: Task) -> list[Task]:
        """Give a new job the result of a saved stage, and return its tasks. Every entry must be checked."""
        states = array(stage, "states", np.uint8, (None, self.n_columns), OUT, OPEN)[:, self.rules.position]
        expect((states[:, root.state == IN] == IN).all(), "states")
        bounds = array(stage, "bounds", np.float64, (len(states), self.n_sizes), 0.0, np.inf)
        return unpack(states, bounds, np.full(len(states), self.n_columns))

    def start_from(self, models: Any) -> None:
        """Take up the models of a saved proof that no longer holds."""


class Sum(PortableJob):
    """The whole result is `exact_sum`, which is exact: it does not depend on how the tasks were shared out."""

    def __init__(self, rules: RuleTable, n_sizes: int, n_sums: int) -> None:
        super().__init__(rules, n_sizes, len(rules.position))
        self.exact_sum = new_exact_sum(n_sums)
        self._in_hand = threading.local()

    def work(self, tasks: list[Task], budget: int) -> tuple[list[Task], int]:
        left, spent, part = self.work_apart(tasks, budget)
        self.record(part)
        return left, spent

    def work_apart(self, tasks: list[Task], budget: int) -> tuple[list[Task], int, Ints]:
        """`work`, but the sums of what was done is returned and the job is unchanged, so it can be repeated."""
        part = self._in_hand.exact_sum = np.zeros_like(self.exact_sum)
        left, spent = super().work(tasks, budget)
        abandoned = left is tasks
        return left, spent, np.zeros_like(part) if abandoned else part

    def record(self, part: Ints) -> None:
        """Add sums from `work_apart`. Only one thread may do so, or call `work`."""
        self.exact_sum = merged(self.exact_sum, part)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "exact_sum": len(self.exact_sum), "_in_hand": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, exact_sum=new_exact_sum(state["exact_sum"]), _in_hand=threading.local())

    def restart(self, limits: None) -> None:
        self.exact_sum[:] = 0

    def findings(self) -> tuple[Ints, Ints]:
        """The limbs that are not zero, which are few, and where they are."""
        places = np.flatnonzero(self.exact_sum)
        return places, self.exact_sum.take(places)

    def absorb(self, findings: tuple[Ints, Ints], deadline: float = np.inf) -> bool:
        part = np.zeros_like(self.exact_sum)
        part.put(*findings)
        self.record(part)
        return True

    def run_kernel(self, stack: Tasks, workspace: Any, budget: int) -> None:
        self.add_up(stack, workspace, self._in_hand.exact_sum, budget)

    @abstractmethod
    def add_up(self, stack: Tasks, workspace: Any, exact_sum: Ints, budget: int) -> None: ...

    @abstractmethod
    def named_rows(self) -> dict[str, list[int]]:
        """The rows of `exact_sum` under the names that they have in a checkpoint."""

    def save(self, tasks: list[Task]) -> dict[str, Any]:
        totals = exact_totals(self.exact_sum)
        sums = {name: [_as_pair(totals[row]) for row in rows] for name, rows in self.named_rows().items()}
        return {**super().save(tasks), "sums": sums}

    def restore(self, stage: Any, root: Task) -> list[Task]:
        totals = [0] * len(self.exact_sum)
        for name, rows in self.named_rows().items():
            pairs = entry(entry(stage, "sums", dict), name, list)
            expect(len(pairs) == len(rows), name)
            for row, pair in zip(rows, pairs, strict=True):
                totals[row] = _from_pair(pair, name)
        self.record(exact_sum_of(totals))
        return super().restore(stage, root)


def _as_pair(total: int) -> list[int]:
    """[m, e] for the sum m * 2^e."""
    zeros = (total & -total).bit_length() - 1
    return [total >> zeros, zeros - _UNIT_BITS] if total else [0, 0]


def _from_pair(pair: Any, name: str) -> int:
    expect(isinstance(pair, list) and list(map(type, pair)) == [int, int], name)
    significand, exponent = pair
    expect(-_UNIT_BITS <= exponent <= _LARGEST_BITS - significand.bit_length(), name)
    return int(significand << exponent + _UNIT_BITS)
