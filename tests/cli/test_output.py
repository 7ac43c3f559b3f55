import csv
import io
import json

import numpy as np
import pytest

import fastsubset as fs


def test_json_holds_the_proof_and_the_coefficients(frame, data, run_json):
    found = run_json(data, "--target", "y", "--exclude", "kind", "--max-size", "2")
    assert (found["exact"], found["gap"], found["best"]["columns"]) == (True, 0, ["a", "c"])
    expected = np.linalg.lstsq(frame[["a", "c"]].assign(one=1.0), frame.y)[0]
    assert [*found["best"]["coef"], found["best"]["intercept"]] == pytest.approx(expected)
    assert any("sits at max_size=2" in note for note in found["notes"])


@pytest.mark.parametrize(
    "name",
    ["best_subset", "stepwise", "cross_validate", "ridge", "ridge_path", "model_average", "shapley_r2"],
)
def test_the_command_prints_what_the_result_gives(frame, data, run, run_json, name):
    result = getattr(fs, name)(frame, "y")
    assert run_json(name, data, "--target", "y") == json.loads(json.dumps(result.to_dict()))
    assert run(name, data, "--target", "y").out == result.to_string() + "\n"


def test_json_has_null_for_undefined_numbers(data, run_json):
    found = run_json(data, "--target", "y", "--ridge", "1")
    assert found["best"] is None
    assert {model["bic"] for model in found["models"]} == {None}


def test_csv_has_a_row_for_each_model_of_the_json(data, run, run_json):
    done = run(data, "--target", "y", "--format", "csv")
    rows, models = list(csv.DictReader(io.StringIO(done.out))), run_json(data, "--target", "y")["models"]
    assert [float(row["rss"]) for row in rows] == [model["rss"] for model in models]
    assert (float(rows[1]["coef[a]"]), rows[1]["coef[b]"]) == (models[1]["coef"][0], "")
    assert [row["terms"] for row in rows if row["best"] == "True"] == ["a, c, kind"]
    assert "Exact" in done.err


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@a"])
def test_a_name_like_a_formula_stays_text_in_csv(frame, save, run, name):
    out = run(save(frame.rename(columns={"a": name})), "--target", "y", "--format", "csv").out
    assert list(csv.DictReader(io.StringIO(out)))[1]["columns"] == f"'{name}"


def test_the_table_shows_every_model_and_the_winners_coefficients(data, run, run_json):
    models = run_json(data, "--target", "y", "--n-best", "10")["models"]
    listing, coefficients = run(data, "--target", "y", "--n-best", "10").out.split("\n\n")
    assert len(models) > 30
    for line, model in zip(listing.splitlines()[2:], models, strict=False):
        assert line.endswith(", ".join(model["terms"]) or "(none)")
    assert "kind[q]" in coefficients


def test_the_table_says_what_was_done_to_the_file(frame, save, run):
    assert "row names" in run(save(frame, index=True), "--target", "y").out


@pytest.mark.parametrize(
    "name", ["best-subset", "cross-validate", "bootstrap", "compare", "ridge-path", "shapley-r2"]
)
def test_notes_name_no_mark_that_only_the_table_has(data, run, run_json, name):
    notes = run_json(name, data, "--target", "y")["notes"]
    assert not any(note.startswith(("*", "min ", "first and")) for note in notes)
    on_stderr = run(name, data, "--target", "y", "--format", "csv").err.splitlines()
    assert on_stderr == [f"fastsubset: note: {note}" for note in notes]
