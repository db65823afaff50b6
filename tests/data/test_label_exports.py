"""Label tables as labelling tools and competitions give them."""

import json
import shutil

import pytest
from images import save, stripe_array

import homelearn
from homelearn import HomelearnError
from homelearn.data.labels.options import TableOptions
from homelearn.data.sources.opening import open_source

LABELS = {"1.png": "cat", "2.png": "dog", "my scan (3).png": "cat", "4.png": None}
UPLOADS = [
    f"/data/upload/7/0a1b2c3d-{name}" for name in ("1.png", "2.png", "my_scan_3.png", "4.png")
]
STEMS = {name.removesuffix(".png"): label or "" for name, label in LABELS.items()}


@pytest.fixture
def read(tmp_path):
    for name in LABELS:
        save(tmp_path / "images" / name, stripe_array(1)[0])

    def labels(name, content, **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
        source = open_source(tmp_path / name, table=TableOptions(**options))
        source.labelled()
        return {
            name.rpartition("/")[2]: y for name, y in zip(source.names, source.labels, strict=True)
        }

    return labels


def label_studio_csv(paths, data="image", question="choice"):
    header = f'"annotation_id","annotator","{question}","created_at","id","{data}","lead_time"\n'
    # Its task numbers are also the names of other images.
    pairs = zip((2, 1, 4, 3), paths, LABELS.values(), strict=True)
    return header + "".join(
        f'9,1,"{y or ""}","2027-01-01",{n},"{path}",2.5\n' for n, path, y in pairs
    )


def label_studio_json():
    def task(path, label):
        result = [{"type": "choices", "from_name": "kind", "value": {"choices": [label]}}]
        skipped = {"was_cancelled": True, "result": [result[0] | {"value": {"choices": ["no"]}}]}
        return {
            "id": 1,
            "data": {"image": path, "label": "imported"},
            "annotations": [{"result": result}] if label else [skipped],
        }

    return json.dumps(list(map(task, UPLOADS, LABELS.values())))


def cvat_xml(extra=""):
    images = [
        f'<image id="0" name="{name}"><box label="eye"/>'
        + (f'<tag label="{y}"/>{extra}' if y else "")
        for name, y in LABELS.items()
    ]
    return f"<annotations><version>1.1</version>{'</image>'.join(images)}</image></annotations>"


def rows(header, form):
    return header + "\n" + "".join(form.format(*pair) + "\n" for pair in STEMS.items())


LOCAL_FILES = [f"/data/local-files/?d=set/{name.replace(' ', '%20')}" for name in LABELS]
EXPORTS = {
    "uploads.csv": label_studio_csv(UPLOADS),
    "renamed.csv": label_studio_csv(UPLOADS, data="photo", question="animal"),
    "local.csv": label_studio_csv(LOCAL_FILES),
    "served.csv": label_studio_csv([f"http://localhost:8080{path}" for path in LOCAL_FILES]),
    "bucket.csv": label_studio_csv([f"s3://bucket/batch/{name}" for name in LABELS]),
    "signed.csv": label_studio_csv([f"https://example.org/x/{name}?key=a/b" for name in LABELS]),
    "full.json": label_studio_json(),
    "min.json": json.dumps(
        [{"image": p, "choice": y} for p, y in zip(UPLOADS, LABELS.values(), strict=True)]
    ),
    "cvat.xml": cvat_xml(),
    "open-images.csv": "ImageID,Source,LabelName,Confidence\n"
    "1,,cat,1\n1,,dog,0\n2,,dog,1\nmy scan (3),,cat,1\n",
    "roboflow.csv": "filename, Unlabeled, cat, dog\n"
    "1.png, 0, 1, 0\n2.png, 0, 0, 1\nmy scan (3).png, 0, 1, 0\n4.png, 1, 0, 0\n",
    "breeds.csv": rows("id,breed", "{},{}"),
    "retinas.csv": rows("id_code,diagnosis", "{},{}"),
    "unknown.csv": rows("finding,specimen", "{1},{0}"),
    "whales.csv": rows("Image,Id", "{}.png,{}"),
    "numbered.csv": "id,photo,label\n"
    + "".join(f"9{n},{k},{y or ''}\n" for n, (k, y) in enumerate(LABELS.items())),
    "derived.csv": rows("name,label,original", "{},{},1.png"),
    "pandas.csv": rows(",photo,species", "0,{}.png,{}"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_labels(name, read):
    assert read(name, EXPORTS[name]) == LABELS


@pytest.mark.parametrize(
    ("name", "content"),
    [("images/_classes.csv", EXPORTS["roboflow.csv"]), ("annotations.xml", cvat_xml())],
)
def test_a_table_in_an_exported_folder_or_its_zip_is_found(
    name, content, read, tmp_path_factory, tmp_path
):
    read(name, content)
    archive = shutil.make_archive(tmp_path_factory.mktemp("zip") / "export", "zip", tmp_path)
    for data in (tmp_path, archive):
        assert homelearn.inspect(data).classes == {"cat": 2, "dog": 1}


def test_options_name_the_columns_where_the_headers_do_not(read, cli, tmp_path):
    table = rows("lesion,picture,dx,site", "a,{},{},arm")
    with pytest.raises(HomelearnError, match=r"lesion, picture, dx, site.*--path-column"):
        read("t.csv", table)
    with pytest.raises(HomelearnError, match="--label-column"):
        read("t.csv", table, path_column="picture")
    with pytest.raises(HomelearnError, match="--label-column is 'sex'"):
        read("t.csv", table, path_column="picture", label_column="sex")
    assert read("t.csv", table, path_column="picture", label_column="DX") == LABELS
    flags = ["--path-column=picture", "--label-column=dx", "--group-column=lesion", "--json"]
    found = json.loads(cli("inspect", tmp_path / "t.csv", *flags)[1])
    assert (found["classes"], found["groups"]) == ({"cat": 2, "dog": 1}, 1)
    assert "has none" in cli("inspect", tmp_path / "images", *flags)[2]


def test_every_command_takes_the_options(read, run, tmp_path):
    read("t.csv", rows("path,label,dx", "{0},x,{1}"))
    table, options = tmp_path / "t.csv", {"label_column": "dx"}
    assert homelearn.predict(run, tmp_path / "images", table, **options).classes == ["cat", "dog"]
    assert homelearn.predict(run, table, table, **options).classes == ["cat", "dog"]
    assert homelearn.embed(run, table, **options).labels == ["cat", "dog", None, "cat"]
    for command in (
        lambda **bad: homelearn.train(table, tmp_path / "run", **bad),
        lambda **bad: homelearn.compare(table, tmp_path / "runs", ["home"], **bad),
        lambda **bad: homelearn.evaluate(run, table, **bad),
        lambda **bad: homelearn.cluster(run, table, **bad),
        lambda **bad: homelearn.select(run, table, 1, **bad),
        lambda **bad: homelearn.search(run, table, "1.png", **bad),
        lambda **bad: homelearn.check(run, table, **bad),
        lambda **bad: homelearn.label(run, tmp_path / "images", table, browser=False, **bad),
    ):
        with pytest.raises(HomelearnError, match="--label-column is 'absent'"):
            command(label_column="absent")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xml", cvat_xml('<tag label="old"/>'), "image 1: it has several classes"),
        ("t.xml", "<annotations><image name='1.png'/></annotations>", "no export of CVAT"),
        ("t.xml", "<annotations>", "damaged"),
        ("t.json", '{"images": []}', "no JSON list"),
        ("t.json", "[{}]", "it is empty"),
        ("t.json", '[{"image": "1.png", "label": ["a", "b"]}]', "several classes"),
        ("t.csv", 'image,choice\n1.png,"{""choices"": [""a"", ""b""]}"\n', "several classes"),
        (
            "t.csv",
            "image,dx,blurred,dim\n1.png,a,1,0\n2.png,b,0,0\n4.png,a,0,0\n",
            "--label-column",
        ),
        ("t.csv", "1,cat\n2,dog\n4,cat\n", "header row"),
        (
            "t.csv",
            "image,caption\n" + "".join(f"1.png,text {n}\n" for n in range(20)),
            "--label-column",
        ),
    ],
)
def test_what_holds_no_single_classes_is_refused(name, content, message, read):
    with pytest.raises(HomelearnError, match=message):
        read(name, content)


@pytest.mark.parametrize("classes", ["target", "cat, target"])
def test_any_title_of_roboflows_is_a_class(classes, read):
    flags = ", ".join("01"[name == "target"] for name in classes.split(", "))
    assert read("_classes.csv", f"filename, {classes}\n1.png, {flags}\n")["1.png"] == "target"


def test_an_unknown_title_beside_the_groups_is_named(read, run, tmp_path, caplog):
    assert set(read("t.csv", rows("path,dx,patient", "{},{},7")).values()) == {None}
    assert "If one of dx is that, name it with --label-column" in caplog.text
    with pytest.raises(HomelearnError, match="--label-column"):
        homelearn.predict(run, tmp_path / "images", tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("name", "text"), [("metadata.csv", "class,note\na,b\n"), ("annotations.xml", cvat_xml())]
)
def test_other_metadata_leaves_class_folders_alone(name, text, read, tmp_path):
    save(tmp_path / "more" / "5.png", stripe_array(1)[0])
    (tmp_path / name).write_text(text)
    (tmp_path / "images").rename(tmp_path / "some")
    assert homelearn.inspect(tmp_path).classes == {"more": 1, "some": 4}


def test_captions_in_a_folders_metadata_are_no_classes(read, tmp_path):
    (tmp_path / "images" / "metadata.csv").write_text("file_name,text\n1.png,a cat\n2.png,a dog\n")
    assert homelearn.inspect(tmp_path / "images").classes == {}


def test_marks_of_no_label_and_the_spellings_of_a_number(read, caplog):
    found = read("t.csv", "path,label\n1.png,0\n2.png,-1\nmy scan (3).png,0.0\n4.png,#N/A\n")
    assert found == {"1.png": "0", "2.png": None, "my scan (3).png": "0", "4.png": None}
    assert "-1 means no label: 1 row" in caplog.text
