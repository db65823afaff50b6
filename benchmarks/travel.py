"""The default beside a larger DINOv2, and a saved classifier on next month's images. It continues.

python benchmarks/travel.py DATA WORK [--sets NAME...] [--parts PART...]

It takes the runs that `adapting.py` leaves in WORK. The part `validation` is `changes` with the
last third of each training class in place of the test split. Tune on that alone.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from changes import CHANGES, OF_COLOUR
from PIL import Image
from shared_sets import SIX, Set, run_parts
from travel_candidates import LARGER_BACKBONE, MEAN, STD, backbone

import homelearn
from homelearn.embeddings.classifying import ImageClassifier
from homelearn.models.options import DEFAULT_BACKBONE
from homelearn.tasks.scores import number_classes, score

LABELS_A_CLASS, CHANGED_IMAGES, BATCH, DRAWS, STRANGERS_A_SET = 5, 300, 100, 60, 12
ANCHORED_TRAIN, ANCHORED_A_CLASS, ANCHORED_TEST = 300, 7, 200


def some(files: list[Path], count: int) -> list[Path]:
    return [files[place] for place in np.random.default_rng(0).permutation(len(files))[:count]]


def files_of(own: Set, split: str) -> list[Path]:
    return sorted(own.folder.glob(f"{split}/*/*"))


@torch.no_grad()
@torch.autocast("cpu")
def class_tokens(name: str, files: list[Path]) -> np.ndarray:
    model, rows = backbone(224, name), []
    for start in range(0, len(files), 8):
        images = [Image.open(file).convert("RGB").resize((224, 224)) for file in files[start:][:8]]
        pixels = (torch.from_numpy(np.stack(images)) / 255 - MEAN) / STD
        rows.append(model(pixels.permute(0, 3, 1, 2)).float())
    return torch.cat(rows).numpy()


def anchors(own: Set) -> dict[str, list[float]]:
    """Each learns from the same few training images, and is scored on the same test images."""
    train = files_of(own, "train")
    train = some(train, max(ANCHORED_TRAIN, ANCHORED_A_CLASS * len({f.parent for f in train})))
    files = train + some(files_of(own, "test"), ANCHORED_TEST)
    _, labels = number_classes(file.parent.name for file in files)
    features = {
        "DINOv2-S": class_tokens(DEFAULT_BACKBONE, files),
        "DINOv2-B": class_tokens(LARGER_BACKBONE, files),
        "homelearn": homelearn.embed(own.run, files).embeddings,
    }
    is_test = torch.arange(len(files)) >= len(train)
    scores = {name: score(rows, labels, is_test, (5,)) for name, rows in features.items()}
    return {name: [s.knn_top1, s.linear_top1, s.few_labels_top1["5"]] for name, s in scores.items()}


def saved_classifier(own: Set, pool: list[Path]) -> ImageClassifier:
    with tempfile.TemporaryDirectory() as scratch:
        data, table = Path(scratch, "data"), Path(scratch, "labels.csv")
        for file in pool:
            (data / file.parent.name).mkdir(parents=True, exist_ok=True)
            (data / file.parent.name / file.name).symlink_to(file)
        count = LABELS_A_CLASS * len({file.parent for file in pool})
        chosen = homelearn.select(own.run, data, count=count).paths
        table.write_text("path,label\n" + "".join(f"{p},{Path(p).parent}\n" for p in chosen))
        homelearn.predict(own.run, data, table, save=Path(scratch, "model"))
        return homelearn.load(Path(scratch, "model"))


def judged(model: ImageClassifier, rows: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """In %. A drawn batch has the usual mix of classes, a skewed mix, or one class."""
    rng = np.random.default_rng(0)
    uncorrected = ImageClassifier(None, model.classifier)

    def answers(by: ImageClassifier, batches: list[np.ndarray], alone: bool = False) -> list:
        found = [by.classify([(places, rows[places])], alone)[0] for places in batches]
        hits = np.concatenate([np.array(each.named(by.classes)) for each in found])
        familiar = np.concatenate([each.familiar for each in found])
        return [np.mean(hits == truth[np.concatenate(batches)]), np.mean(~familiar)]

    def drawn(mix: int) -> np.ndarray:
        names, own = np.unique(truth, return_inverse=True)
        if mix == 2:
            return rng.permutation(np.flatnonzero(own == rng.integers(len(names))))[:BATCH]
        weights = (rng.dirichlet([0.3] * len(names)) + 1e-9)[own] ** mix
        return rng.choice(len(truth), BATCH, False, weights / weights.sum())

    in_order = np.array_split(rng.permutation(len(rows)), max(1, len(rows) // BATCH))
    by_class = [np.flatnonzero(truth == name) for name in np.unique(truth)]
    batches = [drawn(draw % 3) for draw in range(DRAWS)]
    shifts = [model.classify([(places, rows[places])])[1] for places in batches]
    is_whole = np.array([len(places) >= BATCH / 2 for places in batches])
    shares = {
        "uncorrected": answers(uncorrected, in_order),
        "in batches": answers(model, in_order),
        "each alone": answers(model, in_order, alone=True),
        "in batches of one class": answers(model, by_class),
        "shifted": np.mean([shift.shifted for shift in shifts], where=is_whole),
    }
    words = model.classify([(range(len(rows)), rows)])[1].changes
    return {k: np.round(100 * np.array(v), 1).tolist() for k, v in shares.items()} | {"said": words}


def changes(own: Set, is_validation: bool) -> dict[str, dict]:
    pool, held_out = files_of(own, "train"), files_of(own, "test")
    if is_validation:
        classes = [sorted(folder.iterdir()) for folder in sorted((own.folder / "train").iterdir())]
        held_out = [file for files in classes for file in files[-len(files) // 3 :]]
        pool = sorted(set(pool) - set(held_out))
    model = saved_classifier(own, pool)

    def labels(files: list[Path]) -> np.ndarray:
        return np.array([file.parent.name for file in files])

    def embedded(images: list) -> np.ndarray:
        return homelearn.embed(own.run, images).embeddings

    files = some(held_out, CHANGED_IMAGES)
    images = [Image.open(file).convert("RGB") for file in files]
    is_grey = not np.ptp(images[0], axis=2).any()
    found = {
        "all unchanged": judged(model, embedded(held_out), labels(held_out)),
        "unchanged": judged(model, embedded(files), labels(files)),
    }
    for name, change in CHANGES.items():
        if not (is_grey and name in OF_COLOUR):
            found[name] = judged(model, embedded([*map(change, images)]), labels(files))
    others = [own.folder.with_name(name) for name in SIX if name != own.name]
    split = "train" if is_validation else "test"
    strangers = [f for o in others for f in some(sorted(o.glob(f"{split}/*/*")), STRANGERS_A_SET)]
    rows = embedded(strangers)
    flat = model.predict([np.full_like(images[0], level) for level in (0, 255)])
    found["black and white frames"] = {"familiar": flat.familiar}
    is_safe = model.corrector.ceilings.isfinite().tolist()
    found["not corrected"] = {
        "changes": [c for c, s in zip(model.corrector.changes, is_safe, strict=True) if not s]
    }
    by_name = {"uncorrected": ImageClassifier(None, model.classifier), "corrected": model}
    familiar = {
        k: m.classify([(range(len(rows)), rows)], True)[0].familiar for k, m in by_name.items()
    }
    return found | {
        "strangers": {k: round(100 * float(np.mean(~v)), 1) for k, v in familiar.items()}
    }


def tables(results: dict[str, dict]) -> str:
    """A cell is the accuracy uncorrected, in batches and each alone, then how often `shifted`."""
    sets = [name for name in SIX if "changes" in results.get(name, {})]

    def cell(found: dict | None) -> str:
        if found is None:
            return ""
        accuracies = (found[way][0] for way in ("uncorrected", "in batches", "each alone"))
        return f"{' / '.join(f'{each:.0f}' for each in accuracies)} ({found['shifted']:.0f})"

    lines = [["", *sets], ["---"] * (len(sets) + 1)]
    for change in ("unchanged", *CHANGES):
        lines.append([change, *(cell(results[name]["changes"].get(change)) for name in sets)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    parts = {
        "validation": partial(changes, is_validation=True),
        "changes": partial(changes, is_validation=False),
        "anchors": anchors,
    }
    print(tables(run_parts("travel", __doc__, parts, SIX)))
