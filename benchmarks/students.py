"""A student beside its teacher, the default: accuracy, foreign images, size and speed.

python benchmarks/students.py DATA WORK [--sets NAME...] [--parts PART...]    it continues

Classifiers learn five random labels a class, see the other training images unlabelled, are saved,
and then meet the test images, and images of the other sets.
"""

import shutil
import statistics
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from adapting import TIMED_IMAGES, by_timm
from shared_sets import SIX, Set, run_parts, subset
from timing import hardware, interleaved, ratio, timed_command

import homelearn
from homelearn.embeddings.classifying import ImageClassifier
from homelearn.runs.folder import Run

A_CLASS, DRAWS, STRANGERS_A_SET = 5, 10, 30
# Release 0.2.0's default is today's backbone at this size.
RELEASE_SIZE = 112


def student_of(own: Set) -> Set:
    run = Run(own.run.path.with_name("student"))
    if not (run.manifest_file.exists() and run.is_finished):
        homelearn.train(own.folder, run, distil_from=own.run)
    return replace(own, run=run)


def wait(own: Set) -> dict:
    """With a teacher that has embedded nothing yet."""
    teacher, out = own.run.path.with_name("fresh"), own.run.path.with_name("student")
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(own.run, teacher, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    cost = timed_command("train", own.folder, "--out", out, "--distil-from", teacher)
    return cost | {"hardware": hardware(torch.device("cpu"))}


def drawn_labels(labels: list[str], seed: int) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(labels))
    shuffled = np.array(labels)[order]
    return np.sort(np.concatenate([order[shuffled == name][:A_CLASS] for name in set(labels)]))


def classifier_scores(own: Set) -> dict[str, float]:
    pool, test = own.embedded("train"), own.embedded("test")
    rng = np.random.default_rng(0)
    others = [
        sorted(own.folder.with_name(name).glob("test/*/*")) for name in SIX if name != own.name
    ]
    files = [file for each in others for file in rng.choice(each, STRANGERS_A_SET, replace=False)]
    strangers = homelearn.load(own.run).embed(files)

    def scores(seed: int) -> list[float]:
        known = drawn_labels(pool.labels, seed)
        rest = subset(pool, np.setdiff1d(range(len(pool.paths)), known))
        with tempfile.TemporaryDirectory() as folder:
            homelearn.predict(rest, labelled=subset(pool, known), save=folder)
            model = homelearn.load(folder)
        guesses = model.predict(test.embeddings)
        marked = [~np.array(each.familiar) for each in (model.predict(strangers), guesses)]
        return [100 * flags.mean() for flags in (np.equal(guesses, test.labels), *marked)]

    means = np.mean([scores(seed) for seed in range(DRAWS)], 0).round(1).tolist()
    return dict(zip(("accuracy", "foreign_marked", "own_marked"), means, strict=True))


def accuracy(own: Set) -> dict:
    student = student_of(own)
    found = {"teacher": classifier_scores(own), "student": classifier_scores(student)}
    return found | {"cosine": round(student.run.findings()["teacher"]["likeness"]["cosine"], 3)}


def int8(own: Set) -> dict:
    student = student_of(own)
    pool, test = student.embedded("train"), student.embedded("test")
    known = subset(pool, drawn_labels(pool.labels, seed=0))
    files = [own.folder / path for path in test.paths]
    with tempfile.TemporaryDirectory() as folder:
        saved, exported = Path(folder, "model"), Path(folder, "onnx")
        labelled = [own.folder / path for path in known.paths], known.labels
        homelearn.predict(student.run, own.folder / "train", labelled, save=saved)
        result = homelearn.export(saved, exported, int8=True, data=own.folder / "train")
        model: ImageClassifier = homelearn.load(saved)
        session = onnxruntime.InferenceSession(exported / "model.onnx")
        megabytes = (exported / "model.onnx").stat().st_size / 1e6
    pixels = (model.encoder.preprocessing.read(file)[None] for file in files)
    rounded = [model.classes[session.run(["class"], {"images": each})[0][0]] for each in pixels]
    exact = model.predict(files, each_alone=True)
    return {
        "megabytes": round(megabytes, 1),
        "exact": round(100 * float(np.equal(exact, test.labels).mean()), 1),
        "int8": round(100 * float(np.equal(rounded, test.labels).mean()), 1),
        "printed": result.agreement,
    }


def speed(own: Set) -> dict:
    """From files to rows, with the models loaded."""
    files = sorted(own.folder.glob("test/*/*"))[:TIMED_IMAGES]
    with tempfile.TemporaryDirectory() as folder:
        brief = {
            "image_size": RELEASE_SIZE,
            "epochs": 1,
            "cached_views": 2,
            "pixel_encoder": "never",
        }
        release = homelearn.load(homelearn.train(files[:8], folder, **brief))
    encoders = {"student": homelearn.load(student_of(own).run), "release": release}
    contestants = {name: partial(encoder.embed, files) for name, encoder in encoders.items()}
    seconds = interleaved(contestants | {"timm": by_timm(files)}, 3, torch.device("cpu"))
    found = {
        name: round(ratio(seconds[name], seconds["student"]), 1) for name in ("release", "timm")
    }
    return found | {"ms": round(1000 * statistics.median(seconds["student"]) / len(files), 2)}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (wait, accuracy, int8, speed)}
    run_parts("students", __doc__, parts, SIX)
