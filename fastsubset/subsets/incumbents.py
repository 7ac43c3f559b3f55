"""The best models so far: making room for them, and reading them."""

from itertools import accumulate

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.kernels.incumbents import (
    ENTER_LIMIT,
    MEMBERS,
    SCALE,
    SHIFT,
    SIZE,
    SKIPPED,
    SPARE,
    TIE_LIMIT,
    UNLIMITED,
    VACANT,
    Incumbents,
    tie_window,
)
from fastsubset.resources import check_fits
from fastsubset.running.job import Task


def new_incumbents(
    n_best: int,
    counts: Floats,
    ranking: tuple[Floats, Floats] | None,
    rounding: tuple[float, float, float, float],
    saturating: int,
) -> Incumbents:
    """Room for `n_best` models of each size, or overall under a `ranking`; `counts` bounds the number by size.

    `rounding` is the family's `relative_tie`, `absolute_tie`, `refit_error` and `zero`.
    """
    n_sizes = len(counts)
    room = [int(count) if count < n_best else n_best for count in counts.tolist()]
    total = sum(room) if ranking is None else min(sum(room), n_best)
    # The models that are made of the slots cost more than the slots do.
    check_fits(total * (24 * n_sizes + 400), f"Keeping {total:,} models", "Lower n_best or max_size.")
    by_size, heap_range = np.zeros((5, n_sizes)), np.zeros((n_sizes, 2), np.int64)
    by_size[ENTER_LIMIT], by_size[TIE_LIMIT], by_size[SKIPPED] = UNLIMITED, UNLIMITED, np.inf
    if ranking is None:
        by_size[SCALE], heap_range[:, 1] = 1.0, list(accumulate(room))
        heap_range[1:, 0] = heap_range[:-1, 1]
    else:
        (by_size[SCALE], by_size[SHIFT]), heap_range[:, 1] = ranking, total
    for size, places in enumerate(room):
        if not places:
            by_size[ENTER_LIMIT, size] = by_size[TIE_LIMIT, size] = heap_range[size] = -1
    control = np.zeros(2, np.int64)
    control[SPARE] = total
    return Incumbents(
        by_size,
        heap_range,
        np.arange(total),
        np.zeros((total + 1, MEMBERS + n_sizes - 1), np.int64),
        np.full((total + 1, 2), VACANT),
        np.full(1 << total.bit_length(), -1),
        control,
        *rounding,
        saturating,
    )


def sizes_searched(incumbents: Incumbents) -> list[int]:
    return [size for size, first in enumerate(incumbents.heap_range[:, 0].tolist()) if first >= 0]


def best_slot(incumbents: Incumbents, size: int) -> int | None:
    """Where the best model in the heap of `size` is, if any. Read without the lock, so it may be out of date."""
    slots = incumbents.heap[slice(*incumbents.heap_range[size])]
    slot = int(slots[np.argmin(incumbents.scores[slots, 0])])
    return None if incumbents.scores[slot, 0] == VACANT else slot


def ranked_models(incumbents: Incumbents) -> tuple[list[tuple[int, ...]], list[float]]:
    """The subsets kept and their RSS, heap by heap, best first."""
    key_of, rss_of = incumbents.scores[:, 0], incumbents.scores[:, 1]
    held = incumbents.heap[key_of[incumbents.heap] < VACANT]
    heap_of = incumbents.heap_range[:, 0][incumbents.slots[:, SIZE][held]]
    held = held[np.lexsort((key_of[held], heap_of))]
    heaps, keys, rss = sorted(heap_of.tolist()), key_of[held].tolist(), rss_of[held].tolist()
    subsets = [tuple(row[MEMBERS : MEMBERS + row[SIZE]]) for row in incumbents.slots.take(held, 0).tolist()]
    first = 0
    for stop in range(1, len(keys) + 1):
        tied = stop < len(keys) and heaps[stop] == heaps[first]
        if tied and keys[stop] - keys[first] <= tie_window(
            keys[stop], incumbents.relative_tie, incumbents.absolute_tie
        ):
            continue
        if stop - first > 1:
            ties = sorted(range(first, stop), key=lambda at: (len(subsets[at]), subsets[at]))
            subsets[first:stop], rss[first:stop] = [subsets[at] for at in ties], [rss[at] for at in ties]
        first = stop
    return subsets, rss


def gaps(incumbents: Incumbents, unfinished: list[Task]) -> dict[int, float]:
    """For each size searched, how far below the limit for a place the RSS of a model not seen may be."""
    sizes = sizes_searched(incumbents)
    if not unfinished and min(incumbents.by_size[SKIPPED].tolist()) == np.inf:
        return dict.fromkeys(sizes, 0.0)
    bounds = np.min([incumbents.by_size[SKIPPED], *(task.bounds for task in unfinished)], axis=0).tolist()
    reach, beat, skipped = incumbents.by_size[[ENTER_LIMIT, TIE_LIMIT, SKIPPED]].tolist()

    def gap(size: int) -> float:
        if bounds[size] > reach[size]:
            return 0.0
        if incumbents.scores[incumbents.heap[incumbents.heap_range[size, 0]], 0] == VACANT:
            return 1.0
        # A finished search has settled its ties, and what it skipped was measured against `beat`.
        limit = beat[size] if bounds[size] == skipped[size] < beat[size] else reach[size]
        return min(max(1.0 - bounds[size] / limit, 1e-16), 1.0)

    return {size: gap(size) for size in sizes}
