"""Results as plain, versioned state: how they are pickled, and how older pickles are brought up to date.

A pickle names only `restore`, so classes are free to move. A new class needs a line in `_KINDS`, and a new field
one in `_ADDED`. Raise `FORMAT` in a release whose pickles the one before could not read.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import numpy as np

_Array = TypeVar("_Array", bound="np.ndarray")

FORMAT = 2

# The names on the left are in users' files, and never change.
_KINDS = {
    "Average": "results.average.Average",
    "BiasVariance": "results.ridge.BiasVariance",
    "Binomial": "data.families.Binomial",
    "Bootstrap": "results.bootstrap.Bootstrap",
    "Coding": "data.response.Coding",
    "Column": "data.formula.encoding.Column",
    "Comparison": "results.validation.Comparison",
    "Criteria": "linear.criteria.Criteria",
    "Environment": "data.formula.factors.Environment",
    "ExtremeBounds": "results.extreme_bounds.ExtremeBounds",
    "FitData": "linear.fit.FitData",
    "FormulaEncoder": "data.formula.encoding.FormulaEncoder",
    "GLMAverage": "results.glm_average.GLMAverage",
    "GLMCriteria": "glm.criteria.GLMCriteria",
    "GLMFit": "results.glm.GLMFit",
    "GLMFitData": "results.glm.GLMFitData",
    "GLMModel": "results.glm.GLMModel",
    "GLMSelection": "results.glm.GLMSelection",
    "Model": "results.model.Model",
    "Outcome": "subsets.request.Outcome",
    "PoSI": "results.posi.PoSI",
    "Poisson": "data.families.Poisson",
    "Prediction": "results.model.Prediction",
    "Prior": "linear.priors.Prior",
    "Problem": "linear.problem.Problem",
    "RidgeBasis": "results.ridge.RidgeBasis",
    "RidgeFit": "results.ridge.RidgeFit",
    "RidgePath": "results.ridge.RidgePath",
    "Rules": "data.rules.Rules",
    "Schema": "data.encoding.Schema",
    "Scope": "data.formula.names.Scope",
    "Selection": "results.selection.Selection",
    "Shapley": "results.shapley.Shapley",
    "Summary": "results.summary.Summary",
    "TableEncoder": "data.encoding.TableEncoder",
    "TermTests": "results.term_tests.TermTests",
    "Validation": "results.validation.Validation",
    "ZeroOrOne": "data.response.ZeroOrOne",
}
_KIND_AT = {f"fastsubset.{place}": kind for kind, place in _KINDS.items()}


def read_only(array: _Array) -> _Array:
    array.flags.writeable = False
    return array


class Frozen:
    """Base of frozen dataclasses. A copy holds the fields alone, not cached values, with read-only arrays."""

    def __reduce__(self: Any) -> tuple[Any, ...]:
        from dataclasses import fields

        return reduced(self, {field.name: getattr(self, field.name) for field in fields(self)})

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        """Only release 0.1 pickled the classes themselves, and some of their cached values."""
        state = _sealed(migrated(_kind_of(self), state))
        self.__init__(**{name: state[name] for name in self.__dataclass_fields__ if name in state})


def reduced(instance: object, state: dict[str, Any]) -> tuple[Any, ...]:
    """What `__reduce__` returns. `state` is the keywords that build the instance again."""
    return restore, (_kind_of(instance), FORMAT, state)


def restore(kind: str, version: int, state: dict[str, Any]) -> Any:
    """Pickles call this by name, so it must not move."""
    if version > FORMAT or kind not in _KINDS:
        raise ValueError(f"This {kind} was pickled by a newer release of fastsubset. Upgrade to open it.")
    cls, state = _class_of(kind), migrated(kind, state)
    return cls(**_sealed(state) if issubclass(cls, Frozen) else state)


def _sealed(state: dict[str, Any]) -> dict[str, Any]:
    return {name: read_only(value) if getattr(value, "ndim", 0) else value for name, value in state.items()}


def _kind_of(instance: object) -> str:
    place = f"{type(instance).__module__}.{type(instance).__name__}"
    if place not in _KIND_AT:
        raise TypeError(f"{place} cannot be pickled or copied: it is not listed in {__name__}.")
    return _KIND_AT[place]


@cache
def _class_of(kind: str) -> Any:
    module, _, name = _KINDS[kind].rpartition(".")
    return getattr(import_module(f"fastsubset.{module}"), name)


def _term_inclusion(average: dict[str, Any]) -> Any:
    """In release 0.1 a term's columns entered together."""
    term_of = average["_schema"].term_of.tolist()
    return average["inclusion"][[term_of.index(term) for term in sorted(set(term_of))]]


# The fields that older pickles lack, each with its value or with a function that finds it from the others.
_ADDED: dict[str, dict[str, Any | Callable[[dict[str, Any]], Any]]] = {
    "Average": {
        "term_inclusion": _term_inclusion,
        "_least_inclusion": 0.0,
        "_cover": None,
        "_problem": None,
        "_n_jobs": 1,
    },
    "BiasVariance": {"_dropped_by": ()},
    "Column": {"cell": ()},
    "Comparison": {"_dropped_by": ()},
    "Environment": {"text": (), "gaps_as_level": False},
    "Estimator": {"missing": "raise", "family": "gaussian", "offset": None, "dispersion": 1.0},
    "FitData": {"rules": lambda _: _class_of("Rules")()},
    "FormulaEncoder": {"shares": {}},
    "GLMAverage": {"_least_inclusion": 0.0, "_mixed": (), "_mixed_probability": ()},
    "Schema": {
        "spare": (),
        "dropped_by": (),
        "coding": lambda _: _class_of("Coding")(),
        "eps": lambda schema: import_module("numpy").full(len(schema["columns"]) + 1, 2.0**-52),
    },
    "Shapley": {"_dropped_by": ()},
    "TableEncoder": {"shares": {}, "gaps_as_level": False},
}


def migrated(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    """The state of any release as today's class takes it."""
    state = dict(state)
    if kind == "FitData" and "rules" not in state and state["criteria"].intercept:
        means = dict(zip(state["used"].tolist(), state["mean"], strict=True))
        state["schema"] = _with_shares(state["schema"], means)
    for name, value in _ADDED.get(kind, {}).items():
        if name not in state:
            state[name] = value(state) if callable(value) else value
    return state


def _with_shares(schema: Any, means: dict[int, float]) -> Any:
    """Release 0.1 kept no shares of a factor's levels. In a frame they are the means of its indicators."""
    from dataclasses import replace

    import numpy as np

    encoder, of_levels = schema.encoder, dict[Any, list[float]]()
    for column in sorted(means.keys() & getattr(encoder, "level_of", ())):
        of_levels.setdefault(encoder.sources[column], []).append(means[column])
    shares = {label: np.array([1 - sum(others), *others]) for label, others in of_levels.items()}
    return replace(schema, encoder=replace(encoder, shares=shares))


# The modules of release 0.1 that are gone, and the kind behind each name that its pickles look for there.
_MOVED = {
    "fastsubset.criteria": {"Criteria": "Criteria"},
    "fastsubset.priors": {"Prior": "Prior"},
    "fastsubset.data.schema": {"Schema": "Schema"},
    "fastsubset.data.formula_names": {"_restore_scope": "Scope"},
    "fastsubset.data.formula_encoding": {name: name for name in ("Column", "Environment", "FormulaEncoder")},
    "fastsubset.results.basis": {"Basis": "FitData"},
    "fastsubset.results.bias_variance": {"BiasVariance": "BiasVariance"},
    "fastsubset.results.comparison": {"Comparison": "Comparison"},
    "fastsubset.results.outcome": {"Outcome": "Outcome"},
}


class MovedModules:
    """An import hook. Python asks it last, for a module that no file holds."""

    def find_spec(self: Any, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update({name: _class_of(kind) for name, kind in _MOVED[module.__name__].items()})
