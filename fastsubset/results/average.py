"""The average of all models, weighted by their posterior probabilities."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.checks import check_probability, check_weights
from fastsubset.linear.priors import Prior
from fastsubset.optional import pd, special
from fastsubset.printing import MAX_ROWS, Printed, Table, attributes, counted, labels, listing
from fastsubset.results import notes as wording
from fastsubset.results.model import Model, Prediction, models_of
from fastsubset.results.notes import term_lists
from fastsubset.stored import Frozen, read_only

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from fastsubset.data.encoding import Schema
    from fastsubset.linear.averaging import Posterior
    from fastsubset.linear.problem import Problem
    from fastsubset.running.options import Run
    from fastsubset.subsets.request import FullFit

_AT_THE_LIMIT = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Average(Printed, Frozen):
    """What `model_average` found. It holds no rows. Arrays by column are in the order of `columns`."""

    inclusion: Floats
    """The probability that each column is in the model, and not aliased there."""
    term_inclusion: Floats
    """The probability that each of `terms` is in the model."""
    coef: Floats
    coef_sd: Floats
    """Posterior means and standard deviations in the data's units, over all models, zeros included."""
    size_probability: Floats
    """The probability of each size from 0, forced columns counted."""
    models: tuple[Model, ...]
    """The likeliest models, best first, each a least-squares fit."""
    model_probability: Floats
    """The probability of each of `models`."""
    error: float
    """A bound on the error in every probability from models that were not summed; 0 for an exact sum."""
    stopped_by: str | None
    """"time_limit" or "interrupt" if that came before `max_error` was reached, else None."""
    dependencies: tuple[tuple[Hashable, ...], ...]
    """Smallest sets of linearly dependent columns; a set of one is a constant column."""
    dropped_rows: tuple[Hashable, ...]
    """The labels or positions of the rows that `missing="drop"` left out."""
    _median_positions: tuple[int, ...]
    _median: Model | None
    _prior: Prior
    _schema: Schema
    _means: Floats
    _max_size: int | None
    _least_inclusion: float = 0.0
    _cover: float | None = None
    _problem: Problem | None = None
    _n_jobs: int = 1
    """These two serve the sums that are made on demand."""

    @classmethod
    def of(
        cls, problem: Problem, full: FullFit, prior: Prior, found: Posterior, max_size: int | None
    ) -> Average:
        units = prior.shrinkage * problem.scale[-1] / problem.scale[:-1]
        sd = found.sd if prior.has_variance else np.where(found.inclusion > 0, math.inf, 0.0)
        return cls(
            inclusion=read_only(found.inclusion),
            term_inclusion=read_only(found.term_inclusion),
            coef=read_only(found.mean * units),
            coef_sd=read_only(sd * units),
            size_probability=read_only(found.size_probability),
            models=models_of(problem, full, found.subsets, found.objectives),
            model_probability=read_only(found.probabilities),
            error=found.error,
            stopped_by=found.stopped_by,
            dependencies=tuple(map(problem.schema.names, full.dependencies)),
            dropped_rows=problem.dropped_rows,
            _median_positions=found.median,
            _median=models_of(problem, full, [found.median])[0],
            _prior=prior,
            _schema=problem.schema,
            _means=problem.mean,
            _max_size=max_size,
            _least_inclusion=found.least_inclusion,
        )

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The fitted columns in input order, without excluded ones."""
        return self._schema.columns

    @property
    def terms(self) -> tuple[Hashable, ...]:
        """The terms in input order, forced ones too; a factor or group appears once."""
        return self._schema.terms

    @property
    def forced(self) -> tuple[Hashable, ...]:
        """The terms that `include` puts in every model."""
        return tuple(self.terms[term] for term in self.models[0]._basis.rules.forced)

    @property
    def intercept(self) -> float:
        """The posterior mean of the constant term; 0 for a fit without one."""
        return math.fsum([self._means[-1], *(-self._means[:-1] * self.coef)])

    @property
    def n(self) -> int:
        """The rows used: those of positive weight."""
        return int(self._prior.criteria.n)

    @property
    def g(self) -> float | None:
        """The g of the g-prior; None under any other."""
        return self._prior.g

    @property
    def exact(self) -> bool:
        """Whether the sums are complete, to rounding."""
        return self.error == 0

    @property
    def mean_size(self) -> float:
        """The posterior mean of the number of columns."""
        return float(self.inclusion.sum())

    @property
    def conditional_coef(self) -> Floats:
        """The mean of each coefficient over just the models that hold its column; NaN if their weight is negligible."""
        return self.coef / np.where(self.inclusion > self._least_inclusion, self.inclusion, math.nan)

    @property
    def conditional_sd(self) -> Floats:
        """The standard deviation over those models."""
        from_zeros = (1 - self.inclusion) * self.coef * self.conditional_coef
        return np.sqrt(np.maximum(self.coef_sd**2 - from_zeros, 0.0) / self.inclusion)

    @cached_property
    def prior_inclusion(self) -> Floats:
        """The probability of each of `terms` before the data. Under rules it takes another sum over all models."""
        from fastsubset.linear.resumming import prior_inclusion

        problem, run = self._for_another_sum("prior_inclusion")
        return read_only(prior_inclusion(problem, self._prior, len(self.size_probability) - 1, run))

    @property
    def median_columns(self) -> tuple[Hashable, ...]:
        """The fitted columns of the terms whose probability is above one half."""
        return self._schema.names(self._median_positions)

    @property
    def median_model(self) -> Model:
        """The least-squares fit of the terms whose probability is above one half."""
        if self._median is None:  # stored by 0.1, which fitted no dependent columns
            names = listing(self.median_columns)
            raise ValueError(
                f"The columns with a probability above one half are linearly dependent: {names}."
            )
        return self._median

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences printed under the table."""
        (best,), last = term_lists(self.models[:1]), len(self.size_probability) - 1
        notes = [
            *wording.forced(self.forced),
            f"The likeliest model has probability {self.model_probability[0]:.3g}: {best}."
            f" The mean size is {self.mean_size:.3g}.",
            self._proof(),
        ]
        if self._cover:
            held = float(self.model_probability.sum())
            cap = "the sum was stopped" if self.stopped_by else "n_best caps the list"
            short = f", short of cover={self._cover:g} because {cap}" if held < self._cover - 1e-9 else ""
            notes.insert(
                -1, f"The list of {counted(len(self.models), 'model')} has probability {held:.4g}{short}."
            )
        if (
            last == self._max_size
            and last < wording.full_width(self._schema)
            and self.size_probability[last] > _AT_THE_LIMIT
        ):
            notes.append(
                f"Models at max_size={last} have probability {self.size_probability[last]:.2g}, so larger ones may "
                "matter."
            )
        dependent = wording.dependencies(self.dependencies, self._prior.criteria)
        return (
            *notes,
            *self.models[0]._notes,
            *dependent,
            *wording.dropped(self.dropped_rows, self._schema.dropped_by),
        )

    @overload
    def predict(self, X: Any, *, unseen: str = "raise") -> Floats: ...
    @overload
    def predict(
        self, X: Any, *, interval: float, weights: ArrayLike = 1.0, unseen: str = "raise"
    ) -> Prediction: ...
    def predict(
        self, X: Any, *, interval: float | None = None, weights: ArrayLike = 1.0, unseen: str = "raise"
    ) -> Any:
        """The posterior mean of the response for new rows. The arguments and results are those of `Model.predict`.

        An `interval` comes from the mean and the variance over all models, so it allows for not knowing the model.
        The first one takes another sum, as long as that of `model_average`.
        """
        of_rows = partial(self._schema.encode, X, range(len(self.columns)), unseen)
        fit = of_rows(lambda design: (design - self._means[:-1]) @ self.coef + self._means[-1])
        if interval is None:
            return fit
        half_width = self._half_width(
            of_rows, check_probability("interval", interval), check_weights(weights, len(fit))
        )
        return Prediction(fit, fit - half_width, fit + half_width)

    def to_frame(self) -> pd.DataFrame:
        """`inclusion`, `coef` and `coef_sd` as a pandas frame, indexed by column."""
        index = pd.Index(self.columns, name="column", tupleize_cols=False)
        return pd.DataFrame({"inclusion": self.inclusion, "coef": self.coef, "coef_sd": self.coef_sd}, index)

    def to_dict(self) -> dict[str, Any]:
        """The attributes by name. Each of `models` has its `probability`."""
        about = "notes n g exact error stopped_by dropped_rows dependencies terms forced term_inclusion"
        found = "columns inclusion coef coef_sd conditional_coef conditional_sd intercept"
        models = [
            {
                "probability": probability,
                **attributes(model, f"r2 size terms columns aliased {self._prior.criteria.loss}"),
            }
            for model, probability in zip(self.models, self.model_probability.tolist(), strict=True)
        ]
        return {**attributes(self, f"{about} {found} size_probability median_columns"), "models": models}

    def plot(self, kind: str = "inclusion", ax: Axes | None = None) -> Axes:
        """Draw the posterior, and return the matplotlib axes.

        Parameters
        ----------
        kind : {"inclusion", "size"}
            The probabilities of the terms that are not forced, or the posterior of model size.
        ax : matplotlib axes, optional
            Where to draw; by default in a new figure.
        """
        from fastsubset.plots.importance import plot_average

        return plot_average(self, kind, ax)

    def _half_width(self, of_rows: Callable[..., Floats], interval: float, weights: Floats) -> Floats:
        """That of the t distribution with the right variance, which is exact if one model has all the weight."""
        prior, problem = self._prior, self._for_another_sum("interval")[0]
        if not prior.has_variance:
            raise ValueError(
                f"interval needs a finite variance, and {self.n} rows are too few under this prior."
            )
        covariance, variance = self._second_moments

        def of_slopes(design: Floats) -> Floats:
            rows = (design - self._means[:-1]) / problem.scale[:-1]
            return np.maximum(np.einsum("ij,ij->i", rows @ covariance, rows), 0.0)

        spread = np.sqrt(
            of_rows(of_slopes) + variance * (1 / weights + problem.intercept / problem.total_weight)
        )
        df = prior.criteria.largest_size - self.mean_size * prior.by_criterion
        quantile = special.stdtrit(df, (1 + interval) / 2) * (
            1 if prior.by_criterion else math.sqrt(1 - 2 / df)
        )
        return np.asarray(quantile * spread * problem.scale[-1])

    @cached_property
    def _second_moments(self) -> tuple[Floats, float]:
        from fastsubset.linear.resumming import second_moments

        (problem, run), largest = self._for_another_sum("interval"), len(self.size_probability) - 1
        sizes = (
            np.hypot(self.coef, self.coef_sd) * problem.scale[:-1] / problem.scale[-1] / self._prior.shrinkage
        )
        return second_moments(
            problem, self._prior, largest, self.error, sizes, 1 / self.model_probability[0], run
        )

    def _for_another_sum(self, what: str) -> tuple[Problem, Run]:
        from fastsubset.running.options import read_run, usable_cores

        if self._problem is None:
            raise ValueError(f"{what} needs more than an earlier release stored. Call model_average again.")
        return self._problem, read_run(min(self._n_jobs, usable_cores()))

    def _proof(self) -> str:
        if self.exact:
            return "Exact: the sums are over all admissible models."
        stop = wording.STOPS[self.stopped_by] if self.stopped_by else "Models of little weight were skipped"
        return f"{stop}: every probability is within {wording.rounded_up(self.error):g} of its exact value."

    def _tables(self) -> list[Table]:
        tables = [self._table(whole=True)]
        if self.forced or len(self.columns) > len(self.terms):
            rows = list(zip(labels(self.columns), self.inclusion, self.coef, self.coef_sd, strict=True))
            tables.append(Table("Every column", ["", "inclusion", "coef", "coef_sd"], rows))
        found = zip(self.model_probability, self.models, term_lists(self.models, whole=True), strict=True)
        models = [(probability, model.size, model.r2, terms) for probability, model, terms in found]
        return [*tables, Table("The likeliest models", ["probability", "size", "r2", "terms"], models)]

    def _table(self, whole: bool = False) -> Table:
        schema, forced, notes = self._schema, set(self.forced), self.notes
        shown = [at for at, term in enumerate(self.terms) if term not in forced]
        if len(shown) > MAX_ROWS and not whole:
            shown = sorted(sorted(shown, key=lambda at: -self.term_inclusion[at])[:MAX_ROWS])
            notes = (f"Only the {MAX_ROWS} likeliest terms are shown; `term_inclusion` has them all.", *notes)
        terms, columns = labels(self.terms), labels(self.columns)

        def row(term: int) -> list[object]:
            own = np.flatnonzero(schema.term_of == term)
            if len(own) != 1:
                width = len(set(own.tolist()).difference(schema.spare))
                return [terms[term], self.term_inclusion[term], None, None, counted(width, "column")]
            (at,) = own
            column = "" if self.columns[at] == self.terms[term] else columns[at]
            return [terms[term], self.term_inclusion[term], self.coef[at], self.coef_sd[at], column]

        shape = f"{counted(wording.full_width(schema), 'column')} on {counted(self.n, 'row')}"
        header = ["", "inclusion", "coef", "coef_sd", ""]
        return Table(f"Model average of {shape}: {self._prior}", header, [*map(row, shown)], notes)
