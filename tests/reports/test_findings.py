"""findings.json is checked as it is read, and written as it always was."""

import json
import shutil
from pathlib import Path

import pytest

import homelearn
from homelearn import HomelearnError
from homelearn.reports.findings import Findings
from homelearn.runs.folder import Run

STORED = Path(__file__).parents[1] / "runs"
FORMAT_1 = STORED / "stored_run_1" / "finished"
FORMAT_2 = STORED / "stored_run_2" / "finished"

DAMAGES = {
    "a lost key": lambda stored: stored.pop("outliers"),
    "text for a number": lambda stored: stored.update(step="4"),
    "a lost picture": lambda stored: stored["images"].pop("0"),
    "a short point": lambda stored: stored["map"][0].pop(),
    "nothing held out": lambda stored: stored["scores"].update(held_out=0),
    "a lost column": lambda stored: stored["scores"]["columns"].pop("Raw pixels"),
    "a lost score": lambda stored: stored["scores"]["columns"]["Trained"].pop("kNN"),
    "an odd score": lambda stored: stored["scores"]["columns"]["Trained"].update({"kNN, top-5": 1}),
    "a lost baseline": lambda stored: stored["scores"]["columns"].update(
        {"As published": None, "Before training": None}
    ),
    "half an audit": lambda stored: stored.update(audit={"rows": 24}),
}


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])
@pytest.mark.parametrize("damage", DAMAGES)
def test_findings_of_the_wrong_shape_are_named(damage, folder, tmp_path):
    run = Run(shutil.copytree(folder, tmp_path / "run"))
    stored = json.loads(run.findings_file.read_text())
    DAMAGES[damage](stored)
    run.findings_file.write_text(json.dumps(stored))
    with pytest.raises(HomelearnError, match=r"findings\.json is damaged"):
        homelearn.report(run)


@pytest.mark.parametrize("text", ["", '{"format": 2, "step"', "[]", "{}"])
def test_a_file_without_findings_is_named(text, tmp_path):
    run = Run(shutil.copytree(FORMAT_2, tmp_path / "run"))
    run.findings_file.write_text(text)
    with pytest.raises(HomelearnError, match=r"findings\.json is damaged"):
        homelearn.report(run)


def test_the_order_of_the_stored_columns_means_nothing(tmp_path):
    run = Run(shutil.copytree(FORMAT_2, tmp_path / "run"))
    homelearn.report(run)
    page = run.report_file.read_bytes()
    stored = json.loads(run.findings_file.read_text())
    stored["scores"]["columns"] = dict(reversed(stored["scores"]["columns"].items()))
    run.findings_file.write_text(json.dumps(stored))
    homelearn.report(run)
    assert run.report_file.read_bytes() == page


def test_findings_are_written_in_the_shape_of_format_2():
    stored = Run(FORMAT_2).findings() | {"audit": None}
    written = json.dumps({"format": 2, **Findings.from_dict(stored).to_dict()})
    assert json.loads(written) == stored


def test_a_new_run_stores_every_key_of_its_audit(run):
    assert run.findings()["audit"].keys() >= Run(FORMAT_2).findings()["audit"].keys()
