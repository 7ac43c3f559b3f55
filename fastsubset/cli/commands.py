"""The analyses that the command offers, and their flags. To add one, add an entry to `ANALYSES`.

A flag stands for a keyword of the library: `max_size` is `--max-size`. It has no default here. One that is not
given is not passed on, so the library's default applies.
"""

from argparse import ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fastsubset.cli import output

Flags = dict[str, dict[str, Any]]
"""For each keyword, its arguments to `ArgumentParser.add_argument`, and under "flags" any other spelling."""

_CRITERIA = "bic, aic, aicc, ebic, cp, mallows_cp, adj_r2"
COLUMNS: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}


def flag_of(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def name_or_number(text: str) -> str | float | None:
    if text.lower() == "none":
        return None
    try:
        return float(text)
    except ValueError:
        return text.lower().replace("-", "_")


def pick(flags: Flags, keywords: str) -> Flags:
    return {keyword: flags[keyword] for keyword in keywords.split()}


def plot_flags(**choices: str) -> Flags:
    """`--plot-kind` and the like, for the keywords of a result's `plot`. The first choice is the default."""
    return {
        f"plot_{keyword}": {
            "choices": names.split(),
            "metavar": "NAME",
            "help": ", ".join(names.split()).replace(",", " (default),", 1),
        }
        for keyword, names in choices.items()
    }


def _model_prior(text: str) -> str | float | tuple[float, ...]:
    try:
        numbers = () if text == "uniform" else tuple(map(float, text.split(",")))
    except ValueError:
        raise ArgumentTypeError(
            f"needs uniform, a probability, or two shapes as in 1,1, not {text!r}"
        ) from None
    return numbers[0] if len(numbers) == 1 else numbers or text


PROBLEM: Flags = {
    "include": {**COLUMNS, "help": "force these into every model"},
    "exclude": {**COLUMNS, "help": "leave these out, unread"},
    "groups": {
        "flags": ["--group", "--groups"],
        **COLUMNS,
        "metavar": "NAME=A,B",
        "help": "columns that enter and leave together",
    },
    "requires": {**COLUMNS, "metavar": "TERM=A,B", "help": "TERM enters only with A and B"},
    "exclusive": {
        "nargs": "+",
        "action": "append",
        "metavar": "COLUMN",
        "help": "at most one of these; repeat the flag for each set",
    },
    "weights": {"metavar": "COLUMN", "help": "the column of weights, as in R's lm"},
    "missing": {
        "choices": ["raise", "drop", "level"],
        "help": "stop at a missing value (default), drop its row, or make it a level where it is in a factor",
    },
    "intercept": {"action": BooleanOptionalAction, "help": "fit an intercept (default), or not"},
    "ridge": {"type": float, "metavar": "PENALTY", "help": "a ridge penalty inside the search"},
    "sigma2": {"type": float, "metavar": "VARIANCE", "help": "the error variance for Cp"},
}

FAMILY: Flags = {
    "family": {
        "choices": ["gaussian", "binomial", "poisson"],
        "help": "least squares (default), logistic regression, or Poisson regression",
    },
    "offset": {
        "metavar": "COLUMN",
        "help": "the column to add to the linear predictor, such as a log exposure",
    },
    "dispersion": {"type": name_or_number, "metavar": "NUMBER", "help": "or estimate, for QAIC (default 1)"},
}

SEARCH: Flags = {
    "criterion": {
        "type": name_or_number,
        "help": f"report the best models overall, not of each size: {_CRITERIA}, a penalty per parameter, or none",
    },
    "n_best": {"type": int, "metavar": "N", "help": "models to keep of each size, or overall (default 1)"},
    "within": {
        "type": float,
        "metavar": "DELTA",
        "help": "keep every model this close to the best by --criterion",
    },
    "min_size": {"type": int, "metavar": "N", "help": "fewest columns in a model"},
    "max_size": {"type": int, "metavar": "N", "help": "most columns in a model"},
    "method": {
        "choices": ["auto", "exhaustive", "pruned"],
        "help": "all give the same models (default auto)",
    },
}

SIZES = pick(SEARCH, "min_size max_size")
ROWS_AND_COLUMNS = pick(PROBLEM, "exclude weights missing intercept")
RULES = {**ROWS_AND_COLUMNS, **pick(PROBLEM, "include groups requires exclusive")}

STEPS: Flags = {
    "direction": {"choices": ["forward", "backward", "both"], "help": "default forward"},
    "criterion": {
        "type": name_or_number,
        "help": f"stop when no move improves this: {_CRITERIA}, or a penalty per parameter (default: the whole path)",
    },
    "p_enter": {"type": float, "metavar": "P", "help": "instead, add terms whose p value is below this"},
    "p_remove": {"type": float, "metavar": "P", "help": "and drop terms whose p value is above this"},
    "start": {**COLUMNS, "help": "the first model: empty, full, or its terms"},
}

FOLDS: Flags = {
    "folds": {
        "type": lambda text: int(text) if text.lstrip("-").isdecimal() else text,
        "metavar": "N_OR_COLUMN",
        "help": "how many random folds (default 10), or the column that gives each row's fold",
    },
    "seed": {"type": int, "metavar": "N", "help": "seeds the random folds (default 0)"},
}

SELECTOR: Flags = {
    "selector": {
        "type": lambda text: text.replace("_", "-"),
        "choices": ["best-subset", "stepwise", "forward", "backward"],
        "help": "how each fold picks its models (default best-subset)",
    },
    "direction": {"choices": ["forward", "backward"], "help": "of --selector stepwise (default forward)"},
}

RESAMPLES: Flags = {
    "resamples": {"type": int, "metavar": "N", "help": "how many (default 1000)"},
    "seed": {**FOLDS["seed"], "help": "seeds the draws (default 0)"},
    "clusters": {"metavar": "COLUMN", "help": "draw the rows that share a label in this column together"},
    "selector": {**SELECTOR["selector"], "help": "how each picks its model (default best-subset)"},
    "criterion": {"type": name_or_number, "help": f"{_CRITERIA}, or a penalty per parameter (default bic)"},
    **pick(STEPS, "direction p_enter p_remove"),
    **SIZES,
    "n_best": {**SEARCH["n_best"], "help": "how many of the most frequent models to list (default 10)"},
}

RIVALS: Flags = {
    "methods": {
        **COLUMNS,
        "metavar": "NAME",
        "help": "some of least-squares, best-subset, stepwise, ridge, lasso, pcr, pls (default: all)",
    },
    "inner_folds": {"type": int, "metavar": "N", "help": "folds that tune each method (default 5)"},
    "max_size": SEARCH["max_size"],
}

PENALTY: Flags = {
    "penalty": {"type": float, "help": "as in R's lm.ridge (default: that of least leave-one-out error)"},
    "bound": {"type": float, "help": "instead, the most that the squared coefficients may sum to"},
    "standardize": {"action": BooleanOptionalAction, "help": "penalise standardised columns (default)"},
}

PENALTIES: Flags = {
    "penalties": {
        "type": float,
        **COLUMNS,
        "metavar": "PENALTY",
        "help": "default: 100, from nearly least squares to nearly the empty model",
    },
    "standardize": PENALTY["standardize"],
}

TRUTH: Flags = {
    "coef": {
        **COLUMNS,
        "metavar": "COLUMN=NUMBER",
        "required": True,
        "help": "true coefficients; others are 0",
    },
    "sigma2": {**PROBLEM["sigma2"], "required": True, "help": "the true error variance"},
}

SELECTION_PLOT: Flags = {
    "plot_kind": {
        "choices": f"columns rss deviance r2 objective {_CRITERIA.replace(',', '')}".split(),
        "type": name_or_number,
        "metavar": "NAME",
        "help": "rss, deviance, r2 or a criterion against size (default: the one that chooses), or columns",
    }
}

PREDICT: Flags = {
    "predict": {"metavar": "NEW", "help": "write the best fit's prediction for each row of this file"},
    "unseen": {
        "choices": ["raise", "average"],
        "help": "stop at a level that the fit never saw (default), or give it the mean effect",
    },
}

RUN: Flags = {
    "n_jobs": {"type": int, "metavar": "N", "help": "threads (default: every core)"},
    "progress": {"action": BooleanOptionalAction, "help": "show a bar (default: on a terminal, after 2 s)"},
    "time_limit": {"type": float, "metavar": "SECONDS", "help": "stop then, with the best models so far"},
    "tolerance": {"type": float, "metavar": "GAP", "help": "stop once the proved gap is this small"},
}

LONG_RUN: Flags = {
    "checkpoint": {"metavar": "FILE", "help": "save progress here; the same command resumes from it"},
    "executor": {
        "flags": ["--scheduler", "--executor"],
        "metavar": "ADDRESS",
        "help": "use the workers of this Dask scheduler, as in tcp://HOST:8786",
    },
}

AVERAGE: Flags = {
    "prior": {
        "choices": ["g", "hyper-g", "zellner-siow", "bic", "aic", "aicc"],
        "metavar": "NAME",
        "help": "g (default), hyper-g or zellner-siow, or weights from bic (default with --family), aic or aicc",
    },
    "g": {"type": float, "help": "the g of the g-prior (default: the number of rows)"},
    "model_prior": {
        "type": _model_prior,
        "metavar": "PRIOR",
        "help": "uniform (default), each term's probability, or A,B for beta-binomial",
    },
    "max_error": {
        "type": float,
        "metavar": "ERROR",
        "help": "skip models, while every probability stays this close",
    },
    "max_size": SEARCH["max_size"],
    "n_best": {**SEARCH["n_best"], "help": "how many of the likeliest models to list (default 10)"},
    "cover": {"type": float, "metavar": "SHARE", "help": "list the fewest models with this much probability"},
}

FOCUS: Flags = {
    "focus": {"required": True, "metavar": "COLUMN", "help": "the column, or a level as in 'region[West]'"},
    "level": {"type": float, "help": "of the confidence intervals (default 0.95)"},
    "max_size": SEARCH["max_size"],
}

DRAWS: Flags = {
    **pick(FOCUS, "level max_size"),
    "draws": {"type": int, "metavar": "N", "help": "responses to simulate (default 1000)"},
    "seed": {"type": int, "metavar": "N", "help": "seeds them (default 0)"},
}


def _sum_run(at_the_limit: str = "give up then") -> Flags:
    return pick(RUN, "n_jobs progress") | {"time_limit": {**RUN["time_limit"], "help": at_the_limit}}


@dataclass(frozen=True)
class Analysis:
    """It calls the function of its name in `fastsubset` with X, y and a keyword for each flag given."""

    summary: str
    flags: Mapping[str, Flags]
    """Under their headings in --help."""
    rows: Callable[[Any], output.Rows]
    """From the function's result to `--format csv`. The other formats are its `to_string` and `to_dict`."""
    example: Mapping[str, Any] = field(default_factory=dict)
    """Keywords that `--example` adds, unless a --criterion is given."""
    quadratic_example: bool = True
    """Whether `--example` has all 64 terms, or only the ten measurements."""
    plot: Flags | None = None
    """The flags beside `--plot`, where there is a picture: `plot_kind` gives the result's `plot` its `kind`."""
    compute: Callable[..., Any] | None = None
    """Called in place of the function, if that returns no numbers."""
    needs_response: bool = True
    predicts: bool = False
    """Whether `--predict` can use the result, or its `best()`."""


DEFAULT_ANALYSIS = "best-subset"

ANALYSES = {
    "best-subset": Analysis(
        "Find the best subsets of predictors for a linear, logistic or Poisson regression, exactly.",
        {"the search": SEARCH, "the problem": PROBLEM | FAMILY, "the run": RUN | LONG_RUN},
        output.model_rows,
        example={"criterion": "bic", "n_best": 5},
        plot=SELECTION_PLOT,
        predicts=True,
    ),
    "stepwise": Analysis(
        "Add or drop one term at a time.",
        {"the search": STEPS | SIZES, "the problem": PROBLEM | FAMILY},
        output.model_rows,
        example={"criterion": "bic"},
        plot=SELECTION_PLOT,
        predicts=True,
    ),
    "cross-validate": Analysis(
        "Choose the model size by held-out error.",
        {
            "the folds": FOLDS,
            "the search": SELECTOR | SIZES | pick(SEARCH, "method"),
            "the problem": RULES | pick(PROBLEM, "ridge") | FAMILY,
            "the run": pick(RUN, "n_jobs progress time_limit tolerance"),
        },
        output.validation_rows,
        predicts=True,
        quadratic_example=False,
        plot={},
    ),
    "bootstrap": Analysis(
        "Repeat the selection on resamples, to see how stable it is.",
        {
            "the resamples": RESAMPLES,
            "the problem": PROBLEM | FAMILY,
            "the run": _sum_run("stop then, with the resamples done so far") | pick(LONG_RUN, "executor"),
        },
        output.column_rows,
        quadratic_example=False,
        plot=plot_flags(kind="inclusion size"),
    ),
    "ridge": Analysis(
        "Fit a ridge regression.",
        {"the penalty": PENALTY, "the problem": ROWS_AND_COLUMNS},
        output.fit_rows,
        predicts=True,
    ),
    "ridge-path": Analysis(
        "Fit ridge regressions at many penalties, with their leave-one-out errors.",
        {"the penalties": PENALTIES, "the problem": ROWS_AND_COLUMNS},
        output.fit_rows,
        plot=plot_flags(kind="coef error", against="penalty norm_ratio df"),
        predicts=True,
    ),
    "ridge-bias-variance": Analysis(
        "Give the bias and variance of ridge fits under a known truth.",
        {"the truth": TRUTH, "the penalties": PENALTIES, "the problem": ROWS_AND_COLUMNS},
        output.fit_rows,
        plot=plot_flags(against="penalty df"),
        needs_response=False,
    ),
    "compare": Analysis(
        "Compare least squares, best subset, stepwise, ridge, lasso, PCR and PLS.",
        {
            "the folds": FOLDS,
            "the methods": RIVALS,
            "the problem": RULES,
            "the run": pick(RUN, "n_jobs progress time_limit"),
        },
        output.method_rows,
        quadratic_example=False,
        plot={},
    ),
    "plot-all-subsets": Analysis(
        "Count every subset by size and fit, and draw them with --plot.",
        {"the problem": RULES | pick(FAMILY, "family offset"), "the run": pick(RUN, "n_jobs")},
        output.SubsetCounts.rows,
        quadratic_example=False,
        plot=plot_flags(kind="rss deviance r2"),
        compute=output.SubsetCounts,
    ),
    "model-average": Analysis(
        "Average over all models by their posterior probabilities.",
        {
            "the average": AVERAGE,
            "the problem": RULES | FAMILY,
            "the run": _sum_run("stop then, with a bound on the error") | LONG_RUN,
        },
        output.column_rows,
        quadratic_example=False,
        plot=plot_flags(kind="inclusion size"),
        predicts=True,
    ),
    "shapley-r2": Analysis(
        "Share out R² among the predictors, over all orders of entry.",
        {
            "the problem": ROWS_AND_COLUMNS | pick(PROBLEM, "include groups"),
            "the run": _sum_run() | LONG_RUN,
        },
        output.share_rows,
        quadratic_example=False,
        plot=plot_flags(kind="shares dominance"),
    ),
    "extreme-bounds": Analysis(
        "Follow one coefficient through every model.",
        {"the bounds": FOCUS, "the problem": RULES, "the run": _sum_run()},
        output.one_row,
        quadratic_example=False,
        plot={},
    ),
    "posi": Analysis(
        "Find the constant for intervals that are valid after any selection.",
        {"the constant": DRAWS, "the problem": RULES | pick(PROBLEM, "sigma2"), "the run": _sum_run()},
        output.one_row,
        quadratic_example=False,
    ),
}
