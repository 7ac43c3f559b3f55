import math
import pickle

import numpy as np
import polars as pl
import pytest
from naive_data import frame
from numpy.testing import assert_allclose, assert_array_equal

from fastsubset.data.design import read_design
from fastsubset.data.rules import Rules


def design_of(formula, data=None, **options):
    return read_design(formula, None, {"data": frame() if data is None else data, **options}, caller="fit")


def cube(x):
    return x**3


@pytest.mark.parametrize("convert", [lambda d: d, pl.from_pandas])
def test_terms_are_groups_and_interactions_require_their_main_effects(convert):
    data = frame()
    design = design_of("exp(y) ~ a * g + I(b**2)", convert(data))
    assert design.schema.terms == ("a", "g", "I(b ** 2)", "a:g")
    assert design.schema.columns == ("a", "g[v]", "g[w]", "I(b ** 2)", "a:g[v]", "a:g[w]")
    assert design.rules == Rules(requires=((3, 0), (3, 1)))
    v, w = data.g == "v", data.g == "w"
    assert_array_equal(design.matrix(), np.c_[data.a, v, w, data.b**2, data.a * v, data.a * w])
    assert_array_equal(design.y, np.exp(data.y))


def test_hierarchy_can_be_changed_for_a_term_or_turned_off():
    formula = "y ~ a * b + a:c"
    assert design_of(formula).rules.requires == ((2, 0), (2, 1), (3, 0))
    assert design_of(formula, requires={"a:b": ["b"]}).rules.requires == ((2, 1), (3, 0))
    assert design_of(formula, requires={}).rules == Rules()


def test_excluded_term_is_not_evaluated_and_takes_its_interactions_along():
    design = design_of("y ~ (a + b + c)**2", frame().assign(a=np.nan), exclude="a")
    assert design.schema.terms == ("b", "c", "b:c")


@pytest.mark.parametrize(("formula", "options"), [("y ~ g - 1", {}), ("y ~ g", {"intercept": False})])
def test_no_intercept_keeps_every_level(formula, options):
    design = design_of(formula, **options)
    assert (design.intercept, design.schema.columns) == (False, ("g[u]", "g[v]", "g[w]"))


@pytest.mark.parametrize("response", ["scale", "center(scale)", "I(`scale` * 2)"])
def test_dot_omits_the_response_and_the_weights(response):
    data = frame().rename(columns={"y": "scale", "b": "my b"}).assign(w=1.0)
    assert design_of(f"{response} ~ .", data, weights="w").schema.terms == ("a", "my b", "c", "g")


def test_transforms_keep_their_state_and_the_callers_names_through_pickling():
    data, degree = frame(), 2
    formula = "scale(y) ~ center(a) + poly(b, degree) + bs(c, df=4) + cube(a) + I(b * math.pi)"
    design = read_design(formula, data, {}, caller="fit")
    assert len(design.schema.columns) == 7 + degree
    assert_allclose(design.matrix()[:, -2:], np.c_[data.a**3, data.b * math.pi])
    schema = pickle.loads(pickle.dumps(design.schema))
    for j in range(9):
        X, y, _ = schema.encode_with_response(data[:3], None, [j])
        assert_allclose(X, design.matrix()[:3, [j]])
        assert_allclose(y.values, design.y[:3])


def test_numbers_in_c_are_levels_and_stay_numbers_elsewhere():
    data = frame().assign(k=np.resize([4, 6, 8], 30))
    design = design_of("y ~ C(k) + a:k", data)
    assert design.schema.columns == ("C(k)[6]", "C(k)[8]", "a:k")
    with pytest.raises(ValueError, match="unseen level 5"):
        design.schema.encode({"k": 5}, [0, 1])


def test_identifier_is_refused_unless_wrapped_in_c():
    data = frame().assign(id=[f"case{i}" for i in range(30)])
    with pytest.raises(ValueError, match="identifier"):
        design_of("y ~ id", data)
    assert len(design_of("y ~ C(id)", data).schema.columns) == 29


def test_one_level_is_a_constant_column():
    design = design_of("y ~ a + g", frame().assign(g="u"))
    assert design.schema.terms == ("a", "g")
    assert np.ptp(design.matrix()[:, 1]) == 0


def test_rows_are_dropped_before_transforms_learn_from_them():
    data = frame().assign(c=np.nan).rename(index=lambda row: row + 100)
    data.loc[data.g == "u", "y"] = np.nan
    design = design_of("y ~ center(a) + g", data, missing="drop")
    assert design.dropped_rows == tuple(range(101, 130, 3))
    assert design.schema.columns == ("center(a)", "g[w]")
    assert design.matrix()[:, 0].mean() == pytest.approx(0)


def test_nan_from_a_transform_is_a_missing_value():
    data = frame()
    design = design_of("y ~ log(a) + b", missing="drop")
    assert design.dropped_rows == tuple(data.index[data.a < 0])
    assert_array_equal(design.schema.encode_with_response(data, None, [1])[1].values, design.y)


def test_integer_powers_do_not_overflow_and_float32_keeps_its_rounding():
    data = frame().assign(k=np.arange(30) * 1000).astype({"a": "float32"})
    design = design_of("y ~ I(k**6) + a:b", data)
    assert_allclose(design.matrix()[:, 0], (np.arange(30) * 1000.0) ** 6)
    assert design.eps[1] == np.finfo("float32").eps


def test_callers_vector_does_not_stand_in_for_a_column():
    data = frame()
    stray = data.a.to_numpy()
    with pytest.raises(ValueError, match="names 'stray'"):
        read_design("y ~ exp(stray)", data.assign(a=stray), {}, caller="fit")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ aa", {}, "'aa'.*Did you mean 'a'"),
        ("y ~ log(bb)", {}, "'bb'.*Did you mean 'b'"),
        ("y ~ nothing(a)", {}, "nothing"),
        ("y ~ a +", {}, "Cannot read the formula"),
        ("a + b", {}, "response ~ terms"),
        ("y + a ~ b", {}, "one response"),
        ("y ~ a | g", {}, "For fixed effects"),
        ("y ~ factor(g)", {}, "For a factor, write C"),
        ("cbind(y, a) ~ b", {}, "For cases among n trials"),
        ("y ~ y + a", {}, "both sides"),
        ("g ~ a", {}, "must hold numbers"),
        ("y ~ 1", {}, "no columns"),
        ("y ~ log(a)", {}, r"'log\(a\)' has a missing value \(NaN\) in row"),
        ("y ~ a - 1", {"intercept": True}, "no intercept"),
    ],
)
def test_bad_formula_is_named(formula, options, message):
    with pytest.raises(ValueError, match=message):
        design_of(formula, **options)


def test_formula_and_data_go_together():
    with pytest.raises(TypeError, match="data=frame"):
        read_design("y ~ a", None, {}, caller="fit")
    with pytest.raises(TypeError, match="goes with a formula"):
        read_design(frame(), "y", {"data": frame()}, caller="fit")
