"""The cost model: a price (a, b) says that a job of n operations takes about a + n / b nanoseconds.

Kernels count their work by `subsets.charge`, not by a clock, so that a task is handled alike on every machine.
Prices decide when work is shared out or a root is rebuilt. No bound depends on them.
"""

POP, MARK_ALIASED = (200, 1), (500, 8)

# Branch and bound.
BRANCH_ROOT, BRANCH_STEP, PAIR_SCAN, PROPOSAL, REFIT = (1000, 8), (60, 32), (0, 12), (30, 1), (300, 16)
DUAL_BOUND = (60, 24)

# The Gray walk. Its operations are multiply-adds of vectors, except at the root.
WALK_ROOT, WALK, WALK_TWIG, WALK_REFIT = (1000, 4), (0, 6), (50, 1), (2000, 1)

# The perspective search. Its operations are entries of vectors; for the last two, columns.
PASS, GRAM_SCHMIDT, GATHER, DESCENT, SCAN, RANK = (0, 16), (100, 3), (50, 1), (100, 12), (0, 8), (1000, 1)

# Model averaging.
WEIGHT_BOUND, DEPTH_FIRST_ROOT, DEPTH_FIRST_NODE = (1000, 6), (1000, 16), (60, 4)
