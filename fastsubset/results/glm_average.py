"""The average of all logistic or Poisson models."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.printing import column_listing
from fastsubset.results.average import Average
from fastsubset.results.glm import GLMFitData, GLMModel
from fastsubset.stored import read_only

if TYPE_CHECKING:
    from fastsubset.glm.problem import GLMProblem
    from fastsubset.linear.averaging import Posterior
    from fastsubset.linear.priors import Prior


@dataclass(frozen=True, eq=False, repr=False)
class GLMAverage(Average):
    """An `Average` whose coefficients are on the scale of the link."""

    @classmethod
    def of_fits(cls, problem: GLMProblem, prior: Prior, found: Posterior, max_size: int | None) -> GLMAverage:
        basis, schema = GLMFitData.fitted(problem, [*found.subsets, found.median]), problem.linear.schema
        return cls(
            inclusion=read_only(found.inclusion),
            term_inclusion=read_only(found.term_inclusion),
            coef=read_only(found.mean[:-1]),
            coef_sd=read_only(found.sd),
            size_probability=read_only(found.size_probability),
            models=tuple(GLMModel(basis, subset, None) for subset in found.subsets),
            model_probability=read_only(found.probabilities),
            error=found.error,
            stopped_by=found.stopped_by,
            dependencies=tuple(map(schema.names, problem.ordered.full.dependencies)),
            dropped_rows=problem.linear.dropped_rows,
            _median_positions=found.median,
            _median=GLMModel(basis, found.median, None),
            _prior=prior,
            _schema=schema,
            _means=np.append(np.zeros(len(schema.columns)), found.mean[-1]),
            _max_size=max_size,
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences printed under the table."""
        if not (unbounded := self._schema.names(np.flatnonzero(np.isinf(self.coef_sd)).tolist())):
            return super().notes
        return (
            *super().notes,
            f"Some models have no finite estimate for {column_listing(unbounded)}, "
            "so the averaged coef is arbitrary there.",
        )

    def predict(  # type: ignore[override]
        self, X: Any, *, offset: Any = None, link: bool = False, unseen: str = "raise"
    ) -> Floats:
        """The prediction of the averaged coefficients. The arguments are those of `GLMModel.predict`."""
        predictor = super().predict(X, unseen=unseen) + self._schema.offset_of(X, offset)
        return predictor if link else cast(GLMModel, self.models[0])._family.mean(predictor)
