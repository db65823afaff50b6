"""The code in the docs runs, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from images import read_rows, save, write_classes
from parts import plates

import homelearn
from homelearn import estimators, losses, moments

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
STUDIES = sorted(ROOT.glob("benchmarks/**/*.md"))


def run_page(name, cli, **names):
    names["homelearn"] = homelearn
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.S):
        if language == "python":
            exec(code, names)
        elif cli:
            status, _, err = cli(*shlex.split(code)[1:])
            assert status == 0, err
    return names


def write_parts():
    for number, image in enumerate(plates(4)):
        save(Path("parts", "good" if number else "new", f"{number}.png"), image[::3, ::3])


def test_finding_defects(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_parts()
    for command in commands_in(ROOT / "docs/detecting.md"):
        assert cli(*command)[0] == 0
    assert run_page("detecting.md", None)["found"].paths == ["0.png"]


def test_the_guide(cli, tmp_path, monkeypatch):
    def with_a_person(*arguments):
        outcome = cli(*arguments)
        if arguments[-1] == "labels.csv":
            rows = [
                f"{r['path']},{Path(r['path']).parent}\n" for r in read_rows(Path("labels.csv"))
            ]
            Path("labels.csv").write_text("path,label\n" + "".join(rows))
        return outcome

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("homelearn.settings.pretrained.MOST_VIEWS", 3)
    write_classes(tmp_path / "images", 8)
    write_parts()
    names = run_page("guide.md", with_a_person)
    classes = names["classes"]
    assert np.char.startswith(classes.paths, classes).mean() > 0.8
    assert names["matches"].results[0][0]["path"] == "across/across00.png"
    assert len(read_rows(tmp_path / "predictions.csv")) == 12


def commands_in(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", "")
    code = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    return [shlex.split(line, comments=True) for line in re.findall(r"homelearn (\w.*)", code)]


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if commands_in(p) and p.name not in ("guide.md", "detecting.md")],
    ids=lambda p: p.name,
)
def test_every_command_in_the_docs_runs(page, cli, data, tmp_path, monkeypatch):
    """But the demo and the page, which have their own tests, and the guide's and `detect`'s."""
    monkeypatch.chdir(tmp_path)
    for name in ("DATA", "images"):
        shutil.copytree(data / "test", name)
    write_classes(tmp_path / "labelled-images", 3, seed=2)
    write_parts()
    for command in commands_in(page):
        if command[0] not in ("demo", "label"):
            short = {"train": ["--image-size=28"], "compare": ["--image-size=28", "--seeds=1"]}
            status, _, err = cli(*command, *short.get(command[0], ()))
            assert status == 0, (command, err)


def test_the_python_snippets(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    # The guide takes the slower way, through the pretrained backbone.
    monkeypatch.setattr("homelearn.fitting.starts._obstacle", lambda _: "No hub.")
    for seed, name in enumerate(("images", "examples", "photos")):
        write_classes(tmp_path / name, 8, seed)
    assert run_page("python.md", cli)["embedded"].embeddings.shape[0] == 24
    assert run_page("training.md", None)["run"].is_finished
    z1, z2 = torch.randn(2, 64, 8)
    assert run_page("../README.md", None, z1=z1, z2=z2)["loss"] > 0


def test_every_public_name_has_a_reference_entry():
    page = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    for module in (homelearn, losses, moments, estimators):
        assert [name for name in module.__all__ if f"`{name}" not in page] == []


def test_the_map_of_the_files_is_true():
    page, source = (
        (ROOT / "docs" / "architecture.md").read_text("utf-8"),
        ROOT / "src" / "homelearn",
    )
    assert all(f"`{file.parent.name}/`" in page for file in source.glob("*/__init__.py"))
    assert all(any(source.rglob(name)) for name in re.findall(r"`([\w/]+\.py)`", page))


def test_the_loss_examples(cli):
    names = run_page("moments.md", cli)
    assert names["loss"].isfinite()
    assert names["network"][0].conv1.weight.grad.norm() > 0


def test_the_audit_example(cli):
    assert "in threes: (2, 7, 11)." in run_page("audit.md", cli)["result"]["verdict"]


@pytest.mark.parametrize("page", PAGES + STUDIES, ids=lambda page: page.name)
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


def test_the_separation_example(cli):
    names = run_page("separating.md", cli)
    correlations = np.corrcoef(names["sources"].T, names["found"].T)[:3, 3:]
    assert np.abs(correlations).max(1).min() > 0.999


def test_the_factorial_code_example(cli):
    assert len({tuple(row) for row in run_page("factorial-codes.md", cli)["bits"]}) == 16
