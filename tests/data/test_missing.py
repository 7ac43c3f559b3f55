"""Gaps as levels, and the columns to blame when too few rows are left."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from naive_data import frame
from numpy.testing import assert_array_equal

import fastsubset as fs
from fastsubset.data.design import read_design


@pytest.fixture(params=["frame", "formula"])
def fit(request):
    def fit(data, **options):
        X, y = ("y ~ .", data) if request.param == "formula" else (data, "y")
        return read_design(X, y, options, caller="fit")

    return fit


@pytest.mark.parametrize("convert", [lambda d: d, lambda d: d.astype({"g": "category"}), pl.from_pandas])
def test_a_gap_in_a_factor_is_a_level_and_other_gaps_drop_the_row(fit, convert):
    data = frame()
    data.loc[data.g == "u", "g"] = data.loc[3, "a"] = data.loc[4, "y"] = None
    design = fit(convert(data), missing="level")
    assert design.dropped_rows == (3, 4)
    assert design.schema.columns == ("a", "b", "c", "g[w]", "g[<NA>]")
    expected = np.c_[data[["a", "b", "c"]], data.g == "w", data.g.isna()]
    assert_array_equal(design.matrix(), np.delete(expected, [3, 4], axis=0))
    assert_array_equal(design.schema.encode_with_response(data, None, range(5))[0], design.matrix())
    assert_array_equal(
        design.schema.encode({"a": [np.nan, 1], "g": [None, None]}, [0, 4]), [[np.nan] * 2, [1, 1]]
    )


def test_a_gap_that_the_fit_never_saw_is_an_unseen_level(fit):
    schema = fit(frame(), missing="level").schema
    with pytest.raises(ValueError, match="unseen level '<NA>'"):
        schema.encode({"g": None}, [3, 4])
    assert schema.encode({"g": None}, [3, 4], "average")[0] == pytest.approx([1 / 3, 1 / 3])


def test_gaps_do_not_disguise_damaged_numbers(fit):
    data = frame().assign(g=[None] * 26 + ["1", "2", "?", "1"])
    with pytest.raises(ValueError, match=r"the text '\?' in row 28"):
        fit(data, missing="level")


def test_a_gap_in_numbers_is_a_level_only_within_c():
    data = frame().assign(k=pd.array(np.resize([1, 2, None], 30), dtype="Int64"))
    design = read_design("y ~ C(k) * a", data, {"missing": "level"}, caller="fit")
    assert design.n_rows == 30 and design.schema.columns[:2] == ("C(k)[2]", "C(k)[<NA>]")
    assert_array_equal(design.matrix()[:, -1], data.k.isna() * data.a)
    assert read_design("y ~ C(k) + a:k", data, {"missing": "level"}, caller="fit").n_rows == 20


def test_gaps_are_counted_by_column(fit):
    data = frame()
    data.loc[:1, "a"] = data.loc[:4, "g"] = data.loc[9, "y"] = None
    assert fit(data, missing="drop").schema.dropped_by == (("g", 5), ("a", 2), ("y", 1))


def test_too_few_rows_name_the_columns_to_blame(fit):
    data = frame()
    data.loc[:20, "a"] = data.loc[18:, "c"] = np.nan
    with pytest.raises(ValueError, match=r"Too few rows.*missing values in 'a' \(21\), 'c' \(12\)"):
        fit(data, missing="drop")
    with pytest.raises(ValueError, match=r"no complete rows.*missing values in 'a' \(21\)"):
        fit(frame(), missing="drop").schema.encode_with_response(data, None, [1])


def test_a_later_error_names_them_only_if_few_rows_are_left(fit):
    data = frame().assign(g=np.resize(list("pqrstu"), 30))
    with pytest.raises(ValueError, match=r"identifier.*missing values in 'c' \(25\)"):
        fit(data.assign(c=data.c[:5]), missing="drop")
    with pytest.raises(ValueError, match=r"folds=10 is more than the 4 rows.*missing values in 'c' \(26\)"):
        fs.cross_validate(data.assign(c=data.c[:4]), "y", missing="drop")
    with pytest.raises(ValueError, match=r"rows to split\.$"):
        fs.cross_validate(data.assign(c=data.c[1:]), "y", missing="drop", folds=40)


@pytest.mark.parametrize("function", [fs.best_subset, fs.shapley_r2, fs.ridge])
def test_the_note_on_dropped_rows_names_the_columns_to_blame(function):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["a", "b", "y"])
    data.loc[[3, 4], "b"] = data.loc[3, "a"] = np.nan
    assert (
        function(data, "y", missing="drop")
        .notes[-1]
        .endswith("3, 4. Values are missing in 'b' (2), 'a' (1).")
    )
