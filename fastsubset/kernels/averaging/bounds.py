"""Upper bounds on the posterior weight of a task's models, by size.

No model fits better than the task's largest. Beyond that, if V is the inverse of the open columns' Schur
complement and L bounds the largest eigenvalue of its correlation matrix, dropping a set of columns costs at least
the sum of their b[j]^2 / (L V[j, j]). The log weight is convex in the RSS, so it lies under its chord. Each column
dropped therefore multiplies the weight by at most a factor of its own, and the sum over the models of one size is
a coefficient of the product of the polynomials (factor + x).
"""

import math
from typing import NamedTuple

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.kernels import prices
from fastsubset.kernels.averaging.weights import Weighing, misfit
from fastsubset.kernels.conditioning import COEFFICIENTS, MAX_INFLATION, SQUARES, VARIANCES, fit_largest
from fastsubset.kernels.jit.compile import helper
from fastsubset.kernels.jit.simd import aligned_zeros, padded
from fastsubset.kernels.qr import EPS, QRWorkspace, Space, eliminate_included, gram
from fastsubset.kernels.subsets import Tasks, charge

# Rows of the scores after those of `fit_largest`, by the number of terms added. COMPLETIONS holds how many times
# the weight of a model with the least RSS these models can have together.
COMPLETIONS, _BOUNDS = 3, 4

_WIDEST = 256  # open columns for the eigenvalue bound
_TINY, _HUGE, _LOG_HUGE = 1e-280, 1e280, 400.0
# Covers the rounding in V, which is about EPS * MAX_INFLATION an entry.
_EIGENVALUE_MARGIN = 1.0 + 1e-6


class WeightBounds(NamedTuple):
    weighing: Weighing
    scores: Floats
    square: Floats  # scratch for the correlation matrix


class Counts(NamedTuple):
    included: int  # columns
    terms: int  # included terms
    n_open: int  # open terms
    optional: int  # those that may add no column
    grouped: bool  # whether the size does not tell the number of terms


def new_weight_bounds(weighing: Weighing, n_columns: int) -> WeightBounds:
    most = padded(min(n_columns, _WIDEST) + 4)
    return WeightBounds(weighing, *aligned_zeros((5, padded(n_columns + 1)), (most, most)))


@helper
def count_completions(scores: Floats, n_open: int) -> None:
    """Start COMPLETIONS at the binomial coefficients."""
    ways = 1.0
    for added in range(n_open + 1):
        scores[COMPLETIONS, added] = ways
        ways = ways * (n_open - added) / (added + 1) if ways < _HUGE else np.inf


@helper
def _largest_eigenvalue(qr: QRWorkspace, scores: Floats, square: Floats, top: int, count: int) -> float:
    """1 + sqrt(|(C - I)^2|) in the Frobenius norm, for the correlation matrix C of V. Overwrites `qr.inverse`."""
    gram(qr.inverse, top, top + count, top, count, square, qr.stop)
    for i in range(count):
        scores[_BOUNDS, i] = 1.0 / math.sqrt(scores[VARIANCES, i])
        for j in range(i):
            square[i, j] = square[j, i] = square[i, j] * scores[_BOUNDS, i] * scores[_BOUNDS, j]
        square[i, i] = 0.0
    gram(square, 0, count, 0, count, qr.inverse, qr.stop)
    total = 0.0
    for i in range(count):
        for j in range(count):
            total += qr.inverse[i, j] ** 2
    return (1.0 + math.sqrt(math.sqrt(total))) * _EIGENVALUE_MARGIN


@helper
def _discount_completions(
    qr: QRWorkspace, bounds: WeightBounds, top: int, count: int, shifted_rss: float
) -> None:
    """Charge each completion for the columns that it drops, if they are well enough conditioned to tell."""
    weighing, scores, square = bounds
    total = 0.0
    for index in range(count):
        if not 0.0 < scores[VARIANCES, index] * scores[SQUARES, index] < MAX_INFLATION:
            return
        total += scores[COEFFICIENTS, index] ** 2 / scores[VARIANCES, index]
    if total == 0.0:
        return
    largest = _largest_eigenvalue(qr, scores, square, top, count)
    size = min(top + count, len(weighing.by_size) - 1)  # whose weight falls the slowest
    growth = misfit(weighing, size, shifted_rss + total / largest) / misfit(weighing, size, shifted_rss)
    slope = weighing.exponent / 2 * math.log(max(growth, 1.0)) / total
    scores[COMPLETIONS, 0] = 1.0
    for index in range(count):
        factor = math.exp(-slope * scores[COEFFICIENTS, index] ** 2 / scores[VARIANCES, index])
        scores[COMPLETIONS, index + 1] = 0.0
        for added in range(index + 1, -1, -1):
            holding = scores[COMPLETIONS, added - 1] if added else 0.0
            scores[COMPLETIONS, added] = max(scores[COMPLETIONS, added] * factor + holding, _TINY)


@helper
def raise_bound(space: Space, tasks: Tasks, qr: QRWorkspace, bounds: WeightBounds, n_open: int) -> int:
    """Raise the task's bound to the RSS of its largest model, and lower its completions.

    Returns the open column that costs most to drop, or -1 if the included columns are dependent.
    """
    weighing, scores, _ = bounds
    rest = eliminate_included(space, qr, tasks.state, True, False)
    top, first, y_at, height = rest
    charge(tasks, prices.WEIGHT_BOUND, height * y_at * y_at)
    if top < first:
        return -1
    least, strongest = fit_largest(space, qr, scores, rest)
    norm = 1.0  # QR errs in the norm of a residual by about a rounding for each row, times |y| + Σ |b|
    for index in range(y_at - top):
        norm += abs(scores[COEFFICIENTS, index])
    least = max(math.sqrt(least) - height * EPS * norm, 0.0) ** 2
    for size in range(len(tasks.bound)):
        tasks.bound[size] = max(tasks.bound[size], least)
        least = max(least, tasks.bound[size]) if tasks.bound[size] < np.inf else least
    if n_open == y_at - top and n_open <= _WIDEST and least + weighing.offset >= weighing.floor:
        _discount_completions(qr, bounds, top, n_open, least + weighing.offset)
    return strongest


@helper
def trim(tasks: Tasks, bounds: WeightBounds, counts: Counts, threshold: float) -> tuple[int, float]:
    """Drop the largest sizes while they weigh at most `threshold`. Returns the picks left, and the weight dropped.

    Among groups it is all or nothing.
    """
    (weighing, scores, _), (included, terms, n_open, optional, grouped) = bounds, counts
    picks, least = -1, np.inf
    for size in range(included, len(tasks.bound)):
        if tasks.bound[size] < np.inf:
            picks, least = size - included, min(least, tasks.bound[size])
    most = min(picks + optional, n_open) if picks >= 0 else -1
    dropped, shifted_rss = 0.0, max(least + weighing.offset, weighing.floor)
    while most >= 0:
        if grouped or tasks.bound[included + most] < np.inf:
            size = included + max(most - optional, 0)
            ratio = (
                weighing.by_size[size] * weighing.by_terms[terms + most] / misfit(weighing, size, shifted_rss)
            )
            log_weight = math.log(scores[COMPLETIONS, most]) + weighing.exponent / 2 * math.log(ratio)
            weight = math.exp(min(log_weight, _LOG_HUGE))
            if dropped + weight > threshold:
                break
            dropped += weight
        most -= 1
    if grouped and most >= 0:
        return picks, 0.0
    for size in range(included + most + 1, len(tasks.bound)):
        tasks.bound[size] = np.inf
    return most, dropped
