import io

import numpy as np
import pytest
from images import blobs, photographs, stripe_array
from PIL import Image

from homelearn.data.images.fingerprint import fingerprint
from homelearn.tasks.copies import find_copies, members, merged_groups

PICTURES = photographs(40, size=64)


def recompressed(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=60)
    return np.asarray(Image.open(file))


CHANGES = {
    "resized": lambda image: np.asarray(Image.fromarray(image).resize((45, 45))),
    "recompressed": recompressed,
    "cropped": lambda image: image[9:62, 2:57],
    "flipped": lambda image: image[:, ::-1],
    "upside down": lambda image: image[::-1],
    "turned left": np.rot90,
    "turned right": lambda image: np.rot90(image, 3),
    "transposed": lambda image: image.swapaxes(0, 1),
    "darker": lambda image: image // 2,
}


def groups_of(images, features=None):
    prints = [fingerprint(np.ascontiguousarray(image.transpose(2, 0, 1))) for image in images]
    return members(find_copies(features, np.stack(prints)))


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_found(change):
    rows = blobs(np.arange(41) % 40, spread=0.3)
    assert groups_of([*PICTURES, CHANGES[change](PICTURES[0])], rows) == [[0, 40]]


def test_images_of_one_class_are_no_copies():
    assert groups_of(stripe_array(90, size=32)) == []


def test_parts_in_one_jig_are_told_apart_and_their_exposures_are_not():
    rng = np.random.default_rng(0)
    parts = 0.8 * PICTURES[0] + 0.2 * PICTURES[1:31]
    shots = [
        gain * part + rng.normal(0, 0.7, part.shape) for part in parts for gain in (0.6, 1, 1.2)
    ]
    assert sorted(groups_of(shots)) == np.arange(90).reshape(30, 3).tolist()


def test_blank_images_are_copies_only_if_they_are_equal():
    blanks = [np.full((32, 32, 3), level, np.uint8) for level in (0, 0, 128)]
    assert groups_of([*blanks, *PICTURES[:9]]) == [[0, 1]]


def test_without_pixels_nearly_equal_rows_are_copies_however_many():
    rows = blobs(np.arange(600) % 4)
    rows[300:] = rows[0] + 0.01 * np.random.default_rng(1).normal(size=(300, 32))
    rows[7] = rows[6]
    assert members(find_copies(rows, None)) == [[0, *range(300, 600)], [6, 7]]


def test_named_groups_and_copies_join():
    joined = merged_groups(np.array([0, 0, 2, 3, 4]), [None, "a", "a", None, "b"])
    assert joined.tolist() == [0, 0, 0, 3, 4]


def test_smooth_pictures_are_copies_through_noise_that_drowns_their_detail():
    rng = np.random.default_rng(0)
    coarse = rng.integers(256, size=(20, 4, 4, 3), dtype=np.uint8)
    smooth = np.stack([Image.fromarray(each).resize((32, 32)) for each in coarse]).repeat(2, 0)
    noisy = smooth + rng.normal(0, 2, smooth.shape)
    assert sorted(groups_of(noisy)) == np.arange(40).reshape(20, 2).tolist()


def test_one_shape_in_two_colours_is_no_copy():
    grey = PICTURES[0].mean(2, keepdims=True)
    assert groups_of([grey * [1, 0.1, 0.1], grey * [0.1, 0.1, 1], *PICTURES[1:20]]) == []


@pytest.mark.parametrize("side", [12, 20, 32])
def test_pictures_that_share_all_but_a_part_are_no_copies(side):
    alike = np.stack([PICTURES[0]] * 4)
    alike[:, 16 : 16 + side, 16 : 16 + side] = PICTURES[36:, :side, :side]
    assert groups_of([*alike, *PICTURES[1:30], alike[0] // 2]) == [[0, 33]]


def test_a_copy_with_a_logo_in_its_corner_is_one():
    marked = PICTURES[0].copy()
    marked[-7:-1, -7:-1] = 255
    assert groups_of([marked, *PICTURES[:30]]) == [[0, 1]]


def test_without_pixels_copies_are_found_when_every_row_has_one():
    rows = np.random.default_rng(0).normal(size=(2, 100, 128)).astype(np.float32)
    assert len(members(find_copies(np.concatenate([rows[0], rows[0] + rows[1] / 5]), None))) == 100


def test_without_pixels_small_tight_classes_are_no_copies():
    rows = blobs(np.arange(250) % 50, features=128, spread=0.25)
    rows[1] = rows[0] + 0.01
    assert members(find_copies(rows, None)) == [[0, 1]]
