"""The two ways to find the best least-squares models: walking every subset, and pruning."""

from typing import Any, TypeAlias

import numpy as np

from fastsubset.kernels.branch_bound.node import new_branch_workspace
from fastsubset.kernels.branch_bound.search import prune_tasks
from fastsubset.kernels.gray.best import new_best
from fastsubset.kernels.gray.walk import new_walker, walk_tasks
from fastsubset.kernels.incumbents import Incumbents
from fastsubset.kernels.qr import Space, qr_workspace_for
from fastsubset.kernels.subsets import OPEN, OUT, Tasks
from fastsubset.running.job import Task
from fastsubset.subsets.search import BoundedSearch, Search


class WalkSearch(Search):
    def __init__(self, space: Space, incumbents: Incumbents) -> None:
        super().__init__(space.rules, incumbents, len(space.tolerance))
        self.space = space

    def new_workspace(self) -> Any:
        visitor = new_best(self.incumbents, self.n_columns)
        return qr_workspace_for(self.space, self.stop), new_walker(self.space.rules), visitor

    def run_kernel(self, stack: Tasks, workspace: Any, budget: int) -> None:
        qr, walker, visitor = workspace
        walk_tasks(self.space, stack, qr, walker, visitor, budget)


class PrunedSearch(BoundedSearch):
    def __init__(
        self, space: Space, incumbents: Incumbents, n_picks: int, widest_bound: int, tolerance: float
    ) -> None:
        super().__init__(space.rules, incumbents, n_picks)
        self.space, self.n_picks, self.widest_bound, self.tolerance = space, n_picks, widest_bound, tolerance

    @property
    def has_long_steps(self) -> bool:
        # On unordered rows no step can be taken at all: there is room only to fit the models offered.
        return self.space.band > 1 or self.space.factor.size * self.n_columns > 10**8

    def new_workspace(self) -> Any:
        n_picks = self.n_picks + self.space.aliasing  # one more step can show that a term is too wide
        tree = new_branch_workspace(self.n_columns, n_picks, self.widest_bound if self.n_picks > 2 else 0)
        return qr_workspace_for(self.space, self.stop), tree

    def run_kernel(self, stack: Tasks, workspace: Any, budget: int) -> None:
        qr, tree = workspace
        prune_tasks(self.space, stack, qr, tree, self.incumbents, self.tolerance, budget)

    def split(self, task: Task) -> list[Task]:
        leading = np.flatnonzero(task.state[: task.lead] == OPEN)
        if len(leading) < 2 or self.n_picks < 3:
            return [task]
        cut = int(leading[max(len(leading) // 5, 1)])
        rest = task.state.copy()
        rest[leading[leading < cut]] = OUT
        return [task._replace(lead=cut), task._replace(state=rest)]


Engine: TypeAlias = WalkSearch | PrunedSearch
