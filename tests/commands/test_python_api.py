"""Every command is a function, whose result is typed, shows well, and converts to a dictionary."""

import json
import logging
import pickle
import subprocess
import sys

import numpy as np
import pytest
from images import QUICK, stripe_array, write_classes
from torch import nn

import homelearn


def test_every_command_has_a_function(cli):
    names = cli("nonsense")[2].partition("choose from ")[2].partition(")")[0].replace("'", "")
    functions = [{"eval": "evaluate"}.get(name, name) for name in names.split(", ")]
    assert sorted([*functions, "load", "open_search"]) == [n for n in dir(homelearn) if n.islower()]
    assert all(getattr(homelearn, name).__doc__ for name in functions)


def test_an_evaluation_is_typed_and_is_the_commands_json(cli, run, data):
    result = homelearn.evaluate(run, data)
    assert result.untrained.knn_top1 == result["untrained"]["knn_top1"]
    assert result.linear_top5 is None
    assert result.to_dict() == json.loads(cli("eval", run, data, "--json")[1])
    assert type(result.to_dict()["untrained"]) is dict
    assert pickle.loads(pickle.dumps(result)).raw_pixels == result.raw_pixels
    assert f"{result}\n" == cli("eval", run, data)[1]
    assert f"<td>{result.knn_top1:.1f}</td>" in result._repr_html_()


def test_embed_and_predict_need_no_file(own, data, tmp_path):
    # The shared run's store may hold rows from other batches, whose last bits differ.
    run = own
    embedded = homelearn.embed(run, data)
    assert np.array_equal(embedded.embeddings, homelearn.load(run).embed(data))
    assert (embedded.labels[0], embedded.splits[0]) == ("across", "test")
    for name in ("e.npz", "e.csv"):
        written = homelearn.embed(run, data, tmp_path / name)
        assert np.array_equal(written.embeddings, embedded.embeddings)
        assert written.paths == embedded.paths
    assert homelearn.audit(homelearn.embed(run, data)).rows == len(embedded.paths)

    examples = stripe_array(12), ["a", "b", "c"] * 4
    result = homelearn.predict(run, stripe_array(6, seed=1), examples)
    assert dict(zip(result.paths, result.predicted, strict=True)) == dict(
        zip("012345", "abcabc", strict=True)
    )
    assert result.confidences == sorted(result.confidences)


def test_names_stay_text_in_a_notebook_and_a_terminal(run, tmp_path):
    root = write_classes(tmp_path, 1, classes=["<script>\x1b", "plain"])
    result = homelearn.embed(run, root)
    assert "&lt;script&gt;" in result._repr_html_()
    assert "<script>\\x1b" in repr(result)


def test_the_other_results(run, data, tmp_path):
    assert run.to_dict()["settings"]["epochs"] == 20
    assert "step 40 of 40" in run._repr_html_()
    report = homelearn.report(run)
    assert (report.verdict, report.path) == ("It learned", str(run.report_file))
    assert report._repr_html_().startswith("<iframe sandbox")
    assert homelearn.export(run, tmp_path / "x").to_dict()["format"] == "safetensors"
    comparison = homelearn.compare(data, tmp_path / "c", ["home"], seeds=1, **QUICK)
    assert comparison.results["home"][0]["knn_top1"] == comparison.summary("home", "knn_top1")[0]


def test_your_own_module_goes_through_every_function(data, tmp_path):
    module = nn.Sequential(nn.Flatten(), nn.Linear(3 * 16 * 16, 8))
    run = homelearn.train(data, tmp_path / "run", encoder=module, max_time=0, **QUICK)
    assert homelearn.embed(run, data, network=module).embeddings.shape == (66, 8)
    assert "unfinished" in " ".join(homelearn.report(run, network=module).reasons)
    with pytest.raises(homelearn.HomelearnError, match="format='onnx'"):
        homelearn.export(run, tmp_path / "timm", network=module)
    assert not (tmp_path / "timm").exists()


def test_messages_go_through_logging(tmp_path, caplog):
    call = "homelearn.train(numpy.zeros((4, 8, 8)), sys.argv[1], epochs=0, encoder='small')"
    code = f"import homelearn, numpy, sys; {call}"
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "a"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    with caplog.at_level(logging.INFO, "homelearn"):
        homelearn.train(stripe_array(12), tmp_path / "b", **QUICK)
    assert caplog.messages[0].startswith("Found 12 images")
