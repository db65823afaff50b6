import json
from pathlib import Path

import numpy as np
import pytest
from images import CLASSES, QUICK, save, stripe_array, write_classes
from torch import nn

import homelearn
from homelearn.data.images.decode import decode
from homelearn.data.sources.layout import read_layout
from homelearn.data.sources.masks import find_masks
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.trees import Tree

IMAGE = stripe_array(1)[0]
MASK = 255 * (IMAGE[:, :, 0] > 128).astype(np.uint8)


@pytest.mark.parametrize(
    "names",
    [
        "images/1.jpg *masks/1.png",
        "train/images/1.jpg *train/labels/1.png val/images/2.jpg *val/labels/2.png",
        "JPEGImages/1.jpg *SegmentationClass/1.png",
        "train/1.jpg *train_masks/1_mask.gif",
        "1.tif *1_mask.tif 2_gt.tif",
        "a7/images/a7.png *a7/masks/cell1.png *a7/masks/cell2.png",
        "test/crack/000.png *ground_truth/crack/000_mask.png train/good/000.png",
        "mask/1.jpg no_mask/1.jpg",
        "with_mask/1.jpg without_mask/1.jpg",
        "gt/1.jpg coupe/1.jpg sedan/1.jpg",
        "masks/1.png masks/2.png",
        "gloves/1.jpg gowns/1.jpg masks/1.jpg",
        "gloves/1.jpg *masks/1.jpg",
        "bottle.jpg bottle_label.jpg *bottle_mask.png",
        "ct_images/1.png face_masks/2.png",
        "face_images/1.png face_masks/1.png",
        "images/1.png *1st_manual/1.png more/1.png",
        "1.png *mask_1.png",
    ],
)
def test_masks_are_those_with_a_star(names):
    masks = {name[1:] for name in names.split() if name[0] == "*"}
    names = names.replace("*", "").split()
    tree = Tree(Path(), names, lambda wanted: (MASK if name in masks else IMAGE for name in wanted))
    assert find_masks(names, tree) == masks


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("leaf_train/a/1 leaf_test/a/2", "train:a test:a"),
        ("train2017/a/1 val2017/b/2", "train:a val:b"),
        ("TrainSet/a/1 DevSet/a/2", "train:a val:a"),
        ("seg_train/seg_train/a/1 seg_test/seg_test/a/2 seg_pred/3", "train:a test:a other:None"),
        ("train/train/1 train/bus/2 test/train/3", "train:train train:bus test:train"),
        ("a/train/1 a/test/2 b/train/3", "train:a test:a train:b"),
        ("train/1 test_tube/2", "train:train train:test_tube"),
        ("preview set/train/a/1 set/test/b/2", "other:None train:a test:b"),
        ("train/a/1 test/a/2 unlabeled/3", "train:a test:a train:None"),
        ("train/a/images/1 test/images/2", "train:a test:None"),
        ("cat/1 cat/2 Cat/3 A/4 a/5", "train:cat train:cat train:cat train:A train:a"),
    ],
)
def test_splits_and_classes(names, expected):
    layout = read_layout(names.split())
    assert [
        f"{s}:{label}" for s, label in zip(layout.splits, layout.labels, strict=True)
    ] == expected.split()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,label\n0.png,a\n1.png,b\n"),
        (
            "metadata.jsonl",
            '{"file_name": "1.png", "label": "b"}\n{"file_name": "0.png", "label": "a"}',
        ),
        ("labels.csv", "image,a,b\n0,1.0,0.0\n1,0.0,1.0\n"),
        ("val_annotations.txt", "0.png\ta\t0\t0\n1.png\tb\t0\t0\n"),
    ],
)
def test_a_table_labels_the_images_of_its_own_folder(name, content, tmp_path):
    for path in ("train/c/0.png", "val/0.png", "val/1.png"):
        save(tmp_path / path, IMAGE)
    (tmp_path / "val" / name).write_text(content)
    assert open_source(tmp_path).labels == ["c", "a", "b"]


def test_metadata_without_labels_leaves_the_folders_classes(tmp_path):
    (write_classes(tmp_path, 1) / "metadata.csv").write_text("file_name,text\ndown/down00.png,hi\n")
    assert len(open_source(tmp_path).labelled()) == 3


@pytest.mark.parametrize(
    "table", [b"down00,a\n", b"path,label\ndown00,b\xeate\n", b"image,a,b\ndown00,1,1\n"]
)
def test_flawed_labels_stop_only_what_needs_them(table, run, tmp_path):
    (write_classes(tmp_path, 2) / "labels.csv").write_bytes(table)
    assert len(homelearn.embed(run, tmp_path).paths) == 6
    with pytest.raises(homelearn.HomelearnError, match=r"labels\.csv"):
        homelearn.evaluate(run, tmp_path)


def test_inspect_names_every_file_that_is_left_out_and_train_begins_alike(cli, tmp_path):
    root = write_classes(tmp_path / "data", 4)
    save(root / "down" / "photo.download", IMAGE, format="PNG")
    save(root / "down" / "down00_mask.png", MASK)
    save(root / "loose.png", IMAGE[:8, :, 0])
    for name in ("meta", "raw.nef", "down/empty.png"):
        (root / name).write_text("" if "empty" in name else "text")
    found = json.loads(cli("inspect", root, "--json")[1])
    assert (found["images"], found["unlabelled"], found["bands"]) == (14, 1, 3)
    assert (found["classes"], found["sizes"]) == (
        {"across": 4, "checks": 4, "down": 5},
        {"16x16": 13, "16x8": 1},
    )
    assert [own["path"] for own in found["skipped"]] == [
        "down/down00_mask.png",
        "down/empty.png",
        "meta",
        "raw.nef",
    ]
    assert "Sub-folders name the classes" in cli("inspect", root)[1]
    flags = ["--no-pretrained", "--epochs=0"]
    assert "Classes: across (4)" in cli("train", root, "--out", tmp_path / "run", *flags)[2]


def test_a_module_may_end_in_pooling(tmp_path):
    network = nn.Sequential(nn.Conv2d(3, 8, 3), nn.AdaptiveAvgPool2d(1))
    run = homelearn.train(stripe_array(12), tmp_path, encoder=network, **QUICK)
    assert np.shape(homelearn.load(run, network=network).embed(stripe_array(2))) == (2, 8)


def test_a_source_keeps_each_mask_with_its_image_and_commands_say_so(cli, run, tmp_path):
    images = ["train/good/0.png", "test/good/0.png", "test/crack/0.png", "test/crack/1.png"]
    masks = ["ground_truth/crack/0_mask.png", "ground_truth/crack/1_mask.png"]
    for level, name in enumerate([*images, *masks]):
        save(tmp_path / "data" / name, MASK // level if name in masks else stripe_array(6)[level])
    source = open_source(tmp_path / "data")
    assert source.masks.names == {images[2]: masks[:1], images[3]: masks[1:]}
    assert np.array_equal(decode(next(source.masks.fetch(masks[1:]))).samples[:, :, 0], MASK // 5)
    for command, out in (("embed", "e.npz"), ("cluster", "c.csv"), ("check", "check")):
        assert (
            "Left out, 2: a mask"
            in cli(command, run, tmp_path / "data", "--out", tmp_path / out)[2]
        )


@pytest.mark.parametrize("split", ["", "train/"])
def test_a_set_inside_itself_counts_once_and_other_images_there_are_named(split, tmp_path, caplog):
    for folder in ("", "set/"):
        write_classes(tmp_path / f"{folder}{split}", 3)
        if split:
            write_classes(tmp_path / folder / "test", 1, seed=1)
    each = 4 if split else 3
    found = homelearn.inspect(tmp_path)
    assert found.classes == dict.fromkeys(CLASSES, each)
    assert [file["reason"] for file in found.skipped] == [
        "in a folder that repeats the set"
    ] * 3 * each
    write_classes(tmp_path / f"set/{split}", 3, seed=2)
    assert homelearn.inspect(tmp_path).images >= 3 * (each + 3)
    assert "set/ has folders named as those beside it" in caplog.text


def test_folders_that_only_divide_a_large_set_are_no_classes():
    def labels(folders):
        return read_layout([f"{folder}/a.png" for folder in folders.split()]).labels

    for shards in ("images_001/images images_002/images", "HAM_images_part_1 HAM_images_part_2"):
        assert labels(shards) == [None] * 2
    for classes in ("part_1 part_2", "normal_images_500 tumour_images_300"):
        assert labels(classes) == classes.split()
    assert labels("cat_images_1 cat_images_2 dog") == ["cat_images", "cat_images", "dog"]
    assert labels("a unlabeled_images no-label") == ["a", None, None]
    splits = read_layout(["train_images_256/a/1.png", "test_images_256/a/1.png"]).splits
    assert splits == ["train", "test"]


def test_products_on_white_are_no_masks_and_soft_masks_are(tmp_path):
    product = np.pad(IMAGE, ((16, 16), (16, 16), (0, 0)), constant_values=255)
    for name in ("gloves", "masks"):
        save(tmp_path / name / "1.png", product)
    assert homelearn.inspect(tmp_path).classes == {"gloves": 1, "masks": 1}
    radius = np.hypot(*np.indices((128, 128)) - 64)
    save(tmp_path / "gloves/1.png", IMAGE)
    save(tmp_path / "masks/1.png", (50 * (45 - radius)).clip(0, 255).astype(np.uint8))
    assert homelearn.inspect(tmp_path).images == 1
