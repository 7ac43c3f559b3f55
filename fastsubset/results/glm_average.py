"""The average of all logistic or Poisson models."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.printing import column_listing, counted
from fastsubset.results.average import Average
from fastsubset.results.glm import GLMFitData, GLMModel, refuse_interval
from fastsubset.stored import read_only

if TYPE_CHECKING:
    from fastsubset.glm.averaging import GLMPosterior
    from fastsubset.glm.problem import GLMProblem
    from fastsubset.linear.priors import Prior


@dataclass(frozen=True, eq=False, repr=False)
class GLMAverage(Average):
    """An `Average` whose coefficients are on the scale of the link."""

    _mixed: tuple[GLMModel, ...] = ()
    _mixed_probability: tuple[float, ...] = ()

    @classmethod
    def of_fits(
        cls, problem: GLMProblem, prior: Prior, found: GLMPosterior, max_size: int | None
    ) -> GLMAverage:
        subsets = list(dict.fromkeys([*found.subsets, *found.mixture, found.median]))
        basis, schema = GLMFitData.fitted(problem, subsets), problem.linear.schema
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
            _least_inclusion=found.least_inclusion,
            _mixed=tuple(GLMModel(basis, subset, None) for subset in found.mixture),
            _mixed_probability=tuple(found.mixture.values()),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences printed under the table."""
        if not self._mixed:
            return super().notes
        unbounded = self._schema.names(np.flatnonzero(np.isinf(self.coef_sd)).tolist())
        return (
            *super().notes,
            f"Some models have no finite estimate for {column_listing(unbounded)}, so coef means nothing there. "
            f"predict averages the predictions of the likeliest {counted(len(self._mixed), 'model')}, with "
            f"probability {sum(self._mixed_probability):.3g}.",
        )

    def predict(  # type: ignore[override]
        self, X: Any, *, offset: Any = None, link: bool = False, unseen: str = "raise", interval: None = None
    ) -> Floats:
        """The prediction of the averaged coefficients. The arguments are those of `GLMModel.predict`.

        If separation leaves some coefficient no finite mean, it is the average of the likeliest models' predictions.
        """
        family, offsets = cast(GLMModel, self.models[0])._family, self._schema.offset_of(X, offset)
        refuse_interval(interval, family)
        if not self._mixed:
            predictor = super().predict(X, unseen=unseen) + offsets
            return predictor if link else family.mean(predictor)
        design = self._schema.encode(X, range(len(self.columns)), unseen)
        mean, total = np.zeros(len(design)), 0.0
        for model, probability in zip(self._mixed, self._mixed_probability, strict=True):
            mean += probability * family.mean(model.predict_encoded(design[:, model.positions]) + offsets)
            total += probability
        return family.link(mean / total) if link else mean / total
