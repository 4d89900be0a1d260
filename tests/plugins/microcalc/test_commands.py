import csv
import json
import shutil

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from cadnode.sdk import InputError
from cadnode_microcalc.commands import app
from cadnode_microcalc.inference.detector import detect
from cadnode_microcalc.inference.model import Model
from cadnode_microcalc.training import evaluate, prepare
from cadnode_microcalc.training.dataset import read_set

QUICK = ("--copies", 1, "--members", 3)


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False).output


def best_mark(folder, breast):
    return detect(breast, (0.1, 0.1), Model.load(folder))[0]


def test_a_small_set_keeps_the_network_and_says_what_it_lacks(site_set, tmp_path, breast, model):
    folder = shutil.copytree(site_set, tmp_path / "set")
    cv2.imwrite(str(folder / "n0.png"), np.zeros((640, 480), np.uint8))
    output = run("train", folder, "--out", tmp_path / "model", *QUICK)
    assert "shipped spot network is kept" in output
    assert "n0.png is left out: no breast" in output
    assert "with 3 normal images" in output
    assert "thresholds come from the training images" in output
    assert Model.load(tmp_path / "model").network.onnx_bytes == model.network.onnx_bytes
    assert best_mark(tmp_path / "model", breast).center == pytest.approx((300, 400), abs=10)


def test_a_large_enough_set_gets_cross_validated_thresholds(site_set, tmp_path, monkeypatch):
    run("train", site_set, "--out", tmp_path / "small", *QUICK)
    monkeypatch.setattr(prepare, "ENOUGH_NORMALS", 4)
    assert "Note" not in run(
        "train", site_set, "--out", tmp_path, "--folds", 2, "--network", "shipped", *QUICK
    )
    small, large = Model.load(tmp_path / "small"), Model.load(tmp_path)
    assert large.training["thresholds_from"] == "2-fold cross-validation"
    assert np.array_equal(large.classifier.weights, small.classifier.weights)
    assert large.thresholds != small.thresholds


def test_a_seed_gives_one_model_and_a_new_network_learns(site_set, tmp_path, breast):
    pytest.importorskip("torch")
    for name in "ab":
        run("train", site_set, "--out", tmp_path / name, "--network", "new", "--steps", 25, *QUICK)
    assert (tmp_path / "a" / "network.onnx").read_bytes() == (tmp_path / "b" / "network.onnx").read_bytes()
    # The classifiers' last digits can differ between two runs, by about 1e-11.
    first, second = (json.loads((tmp_path / name / "model.json").read_text())["thresholds"] for name in "ab")
    assert first == pytest.approx(second, abs=1e-8)
    assert best_mark(tmp_path / "a", breast).center == pytest.approx((300, 400), abs=15)


def test_evaluation_tests_each_patient_on_a_model_that_never_saw_her(site_set, tmp_path, monkeypatch):
    fit, add, learned, tested = evaluate.fit, evaluate.Trial.add, [], []

    def watched_fit(observations, recipe):
        model, samples = fit(observations, recipe)
        learned.append({seen.case.patient for seen in observations} | set(samples.patients))
        return model, samples

    def watched_add(trial, model, unseen, baselines):
        tested.append({seen.case.patient for seen in unseen})
        add(trial, model, unseen, baselines)

    monkeypatch.setattr(evaluate, "fit", watched_fit)
    monkeypatch.setattr(evaluate.Trial, "add", watched_add)
    assert "Smooth SVM" in run("evaluate", site_set, "--out", tmp_path, "--folds", 2, *QUICK)
    assert not any(trained & unseen for trained, unseen in zip(learned, tested, strict=True))
    assert tested[0] | tested[1] == set("0123")

    report = json.loads((tmp_path / "froc.json").read_text())
    assert list(report["classifiers"]) == ["ensemble", "smooth_svm", "single_rvm"]
    for figures in report["classifiers"].values():
        assert figures["operating_points"][0]["cluster"]["sensitivity"] == 1
    assert report["source_left_out"]["film"]["at_own_thresholds"][0]["found"] == 1
    assert "1 normal images" in report["source_left_out"]["digital"]["reason"]
    assert cv2.imread(str(tmp_path / "froc.png")).std() > 10


def test_a_trained_model_is_tested_with_the_marks_that_analysis_gives(site_set, tmp_path, model):
    run("evaluate", site_set, "--out", tmp_path, "--model", "shipped")
    rows = [row for row in csv.DictReader((tmp_path / "marks.csv").open()) if row["image"] == "p0.dcm"]
    best = max(rows, key=lambda row: float(row["score"]))
    case = next(case for case in read_set(site_set) if case.name == "p0.dcm")
    cluster = detect(case.image.gray(), case.spacing_mm, model)[0]
    assert (float(best["x"]), float(best["y"])) == pytest.approx(cluster.center, abs=0.11)
    assert model.certainty(float(best["score"])) == pytest.approx(cluster.certainty)


def test_what_a_set_lacks_is_said_before_any_work(site_set, tmp_path):
    with pytest.raises(InputError, match="5 folds need 5 patients, and the set has 4"):
        run("evaluate", site_set, "--out", tmp_path / "out", "--folds", 5)
    with pytest.raises(InputError, match="--out"):
        run("train", site_set, "--out", site_set / "images.csv")
    folder = shutil.copytree(site_set, tmp_path / "set")
    (folder / "images.csv").write_text((site_set / "images.csv").read_text().replace("normal", "benign"))
    with pytest.raises(InputError, match="4 positive and 0 normal images, and needs at least"):
        run("train", folder, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
