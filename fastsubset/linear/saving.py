"""The reduced problem that a checkpoint's bounds and sums hold for, and files of an earlier format.

Format 1 comes from a release that barred every dependent subset, coded factors once for all models, and judged
rounding otherwise. Where none of that can matter its work is kept. Elsewhere only its models are.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastsubset.data.design import Design
from fastsubset.kernels.qr import EPS
from fastsubset.linear.dependencies import SAME_SPAN
from fastsubset.linear.ordering import order_problem
from fastsubset.linear.problem import LEAST_FACTOR_ROUNDING, Problem, reduce
from fastsubset.running.checkpoint_file import array, entry, expect
from fastsubset.running.options import Run


@contextlib.contextmanager
def solving(design: Design, run: Run, function: str, settings: dict[str, Any]) -> Iterator[Problem]:
    """The problem of a call to `function`, whose answer depends on `settings`. Progress is saved at the end."""
    with design.schema.blaming(design.n_rows):
        problem = reduce(design, n_jobs=run.n_jobs)
        if run.checkpoint is None:
            yield problem
            return
        restore = partial(restore_problem, problem)
        with run.checkpoint.keeping(design, function, settings, describe_problem(problem), restore) as stored:
            yield stored


def describe_problem(problem: Problem) -> dict[str, Any]:
    return {name: getattr(problem, name) for name in ("factor", "mean", "scale", "rounding")}


def restore_problem(problem: Problem, document: dict[str, Any]) -> Problem:
    """`problem` with the stored numbers, from which it differs in its last bits on another CPU or BLAS."""
    if document.pop("format", None):
        _migrate(document, problem)
    stored, width = entry(document, "problem", dict), len(problem.scale)
    factor = array(stored, "factor", np.float64, (None, width), -2.0, 2.0)
    mean, scale, rounding = (
        array(stored, name, np.float64, (width,)) for name in ("mean", "scale", "rounding")
    )
    slack = 1e-6 + 100 * problem.rounding
    expect((abs(mean - problem.mean) <= slack * (abs(problem.mean) + problem.scale)).all(), "mean")
    expect((scale > 0).all() and (abs(scale - problem.scale) <= slack * problem.scale).all(), "scale")
    expect(((problem.rounding / 2 <= rounding) & (rounding <= 2 * problem.rounding)).all(), "rounding")
    probe = np.cos(np.arange(width))
    products = [probe @ matrix.T @ matrix for matrix in (factor, problem.factor)]
    expect(0 < len(factor) <= width and abs(products[0] - products[1]).max() <= slack.sum(), "factor")
    return replace(problem, factor=factor, mean=mean, scale=scale, rounding=rounding)


# That release took a residual norm of up to this many roundings of the input's type for an exact fit.
_ROUNDINGS_OF_A_FIT = 2e3


def _migrate(document: dict[str, Any], problem: Problem) -> None:
    """Bring up to date a document of format 1, which belongs to the call that has this problem."""
    stages = entry(document, "stages", dict)
    if _work_holds(problem, document["function"]):
        for stage in stages.values():
            if isinstance(stage, dict) and "centre" in stage:
                entry(stage, "sums", dict)["aliased"] = [[0, 0]] * len(problem.schema.columns)
        return
    columns = np.delete(np.arange(len(problem.schema.columns)), np.array(problem.schema.spare, np.int64))
    searched = [stage for stage in stages.values() if isinstance(stage, dict) and "models" in stage]
    if searched:
        models = array(searched[0], "models", np.int32, (None, None), -1, len(columns) - 1)
        document["earlier_models"] = np.where(models < 0, -1, columns[models]).astype(np.int32)
    document.update(problem=describe_problem(problem), stages={})


def _work_holds(problem: Problem, function: str) -> bool:
    ordered = order_problem(problem)
    space, full = ordered.space, ordered.full
    if (
        problem.schema.spare
        or ordered.refit_error > SAME_SPAN
        or (space.aliasing and function != "shapley_r2")
    ):
        return False
    if (problem.eps > EPS).any():
        return space.independent and full.rss > (_ROUNDINGS_OF_A_FIT * problem.rounding.max()) ** 2
    return (
        space.independent
        or order_problem(replace(problem, factor_rounding=LEAST_FACTOR_ROUNDING)).full.rank == full.rank
    )
