"""The code in the docs runs, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from images import write_classes

ROOT = Path(__file__).parents[1]


def run_page(name, cli):
    names = {}
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.S):
        if language == "python":
            exec(code, names)
        else:
            status, _, err = cli(*shlex.split(code)[1:])
            assert status == 0, err
    return names


def test_the_guide(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "images", 8)
    write_classes(tmp_path / "examples", 5, seed=1)
    names = run_page("guide.md", cli)
    assert names["nearest"][0] == "across/across00.png"
    # A single query finds 2 to 5 of its class, by the seed, so every image is a query.
    rows = names["unit"](names["index"]["embeddings"])
    nearest = names["paths"][np.argsort(-rows @ rows.T)[:, :5]]
    assert list(nearest[0]) == list(names["nearest"])
    classes = np.char.partition(nearest, "/")[..., 0]
    assert (classes == classes[:, :1]).sum(1).mean() >= 3
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 25


def test_the_loss_examples(cli):
    names = run_page("moments.md", cli)
    assert names["loss"].isfinite()
    assert names["network"][0].conv1.weight.grad.norm() > 0


def test_the_audit_example(cli):
    assert "in threes: (2, 7, 11)." in run_page("audit.md", cli)["result"]["verdict"]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links(page):
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_the_factorial_code_example(cli):
    assert len({tuple(row) for row in run_page("factorial-codes.md", cli)["bits"]}) == 16
