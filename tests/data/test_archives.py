"""Archives as other tools write them, and damaged ones."""

import gzip
import io
import struct
import tarfile
import zipfile
import zlib

import imagecodecs
import pytest
from images import stripe_array

import homelearn

PICTURES = [imagecodecs.png_encode(image) for image in stripe_array(12)]


def tar_of(members, links=()):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for name, target in dict(links).items():
            (member := tarfile.TarInfo(name)).type = tarfile.SYMTYPE
            member.linkname = target
            archive.addfile(member)
    return file.getvalue()


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
def test_no_damage_to_a_tar_loses_an_image_in_silence(suffix, tmp_path, caplog):
    def inspected(content):
        caplog.clear()
        path.write_bytes(content if suffix == "tar" else gzip.compress(content))
        return homelearn.inspect(path).images

    path = tmp_path / f"a.{suffix}"
    whole = tar_of({f"{number}.png": each for number, each in enumerate(PICTURES)})
    assert (inspected(whole), caplog.text) == (12, "")
    assert (inspected(whole + tar_of({"more.png": PICTURES[0]})), caplog.text) == (13, "")
    with tarfile.open(fileobj=io.BytesIO(whole)) as archive:
        starts = [member.offset for member in archive]
    for at, after in zip(starts[1::5], starts[2::5], strict=False):
        holed = whole[:at] + bytes(after - at) + whole[after:]
        for content in (whole[:at] + b"?" + whole[at + 1 :], whole[: at + 9], whole[: at + 600]):
            with pytest.raises(homelearn.HomelearnError, match="damaged"):
                inspected(content)
        for content in (whole[:at], whole[:at] + bytes(2**15), holed):
            assert inspected(content) < 12
            assert "files are missing" in caplog.text


def test_links_in_a_tar_are_followed_or_named(tmp_path, caplog):
    links = {"b/1.png": "../a/0.png", "b/2.png": "/elsewhere.png"}
    (path := tmp_path / "a.tar").write_bytes(tar_of({"a/0.png": PICTURES[0]}, links))
    assert homelearn.inspect(path).classes == {"a": 1, "b": 1}
    assert "b/2.png" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_names_in_a_zip_without_the_flag_for_unicode(encoding, tmp_path):
    name = "käse".encode(encoding)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(f"{'X' * len(name)}/0.png", PICTURES[0])
        archive.writestr("brot/0.png", PICTURES[1])
    (path := tmp_path / "a.zip").write_bytes(file.getvalue().replace(b"X" * len(name), name))
    assert homelearn.inspect(path).classes == {"brot": 1, "käse": 1}


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_zips_field_for_unicode_is_read_and_a_repeated_name_is_named(tmp_path, caplog):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        name = "猫/0.png".encode()
        member = zipfile.ZipInfo("L/0.png")
        member.extra = struct.pack("<HHBI", 0x7075, 5 + len(name), 1, zlib.crc32(b"L/0.png")) + name
        for each in (member, "b/0.png", "b/0.png"):
            archive.writestr(each, PICTURES[0])
    assert homelearn.inspect(path).classes == {"b": 1, "猫": 1}
    assert "only the last is read: b/0.png" in caplog.text


@pytest.mark.parametrize(
    ("names", "are_classes"),
    [
        ("part-00 part-01", False),
        ("photos_1 photos_2", False),
        ("shard9 shard10", False),
        ("09 10", False),
        ("train-00001-of-00001", False),
        ("0 1", True),
        ("class_01 class_02", True),
        ("n01440764 n01443537", True),
        ("cat_1 dog_2", True),
        ("gleason_3 gleason_4", True),
        ("cats_2023 dogs_2023", True),
        ("laion00 laion01", False),
    ],
)
def test_numbered_archives_are_shards_or_classes(names, are_classes, tmp_path):
    for name, picture in zip(names.split(), PICTURES, strict=False):
        (tmp_path / f"{name}.tar").write_bytes(tar_of({"0.png": picture}))
    assert list(homelearn.inspect(tmp_path).classes) == names.split() * are_classes


def test_a_sidecar_belongs_to_its_sample_whatever_dots_their_names_hold(tmp_path):
    members = {"1.5.png": PICTURES[0], "1.5.cls": b"a", "1.6.png": PICTURES[1], "1.6.cls": b"b"}
    members |= {"2.left.png": PICTURES[2], "2.json": b'{"label": "b"}'}
    (path := tmp_path / "000.tar").write_bytes(tar_of(members))
    assert homelearn.inspect(path).classes == {"a": 1, "b": 2}
