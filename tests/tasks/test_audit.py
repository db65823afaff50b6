import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import homelearn
from homelearn import HomelearnError
from homelearn.embeddings.reading import read_embeddings
from homelearn.moments import moment_energy
from homelearn.tasks.audit.auditing import rows_to_sample
from homelearn.tasks.health import collapse, effective_rank


def read_sample(path, seed):
    return read_embeddings(path, lambda *shape: rows_to_sample(*shape, seed))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_an_xor_triple_is_found_at_order_3_and_named(rng):
    z = rng.choice([-1.0, 1.0], (2000, 16))
    z[:, 11] = z[:, 2] * z[:, 7]
    result = homelearn.audit(z)
    assert result["orders"]["2"]["p_value"] > 0.05
    assert result["orders"]["3"]["p_value"] == result["orders_whitened"]["3"]["p_value"] == 0.005
    assert result["orders"]["3"]["energy"] == pytest.approx(
        moment_energy(torch.tensor(z), 3).item(), rel=1e-4
    )
    assert [triple["features"] for triple in result["triples"]] == [[2, 7, 11]]
    assert "(2, 7, 11)" in result["verdict"]
    assert f"under {result['triple_detection_limit']:.2f}" in result["verdict"]


def test_a_triple_is_named_where_the_mean_dilutes_it(rng):
    z = rng.choice([-1.0, 1.0], (600, 140))
    z[:, 130] = z[:, 2] * z[:, 70]
    result = homelearn.audit(z)
    assert result["orders"]["3"]["detection_limit"] > 1
    assert [triple["features"] for triple in result["triples"]] == [[2, 70, 130]]


def test_a_pair_that_mixes_two_sources_shows_only_with_repeats(rng):
    sources = rng.random((1500, 8))
    assert "repeated indices" not in homelearn.audit(sources).verdict
    sources[:, :2] = sources[:, :2] @ [[1, 1], [1, -1]]
    result = homelearn.audit(sources)
    assert result.orders_with_repeats["4"]["p_value"] == 0.005
    assert "order 4 that shows only with repeated indices" in result.verdict


def test_a_square_is_found_by_predictability(rng):
    z = rng.normal(size=(2000, 16))
    z[:, 5] = z[:, 9] ** 2
    (curve,) = homelearn.audit(z)["predictability"]["curved"]
    assert (curve["feature"], curve["from"]) == (5, [9])
    assert curve["linear"] < 0.05 < 0.95 < curve["nonlinear"]


@pytest.mark.parametrize("kind", ["normal", "skewed", "correlated"])
def test_about_five_percent_of_p_values_fall_under_five_percent(kind, rng):
    p_values, findings = [], 0
    for _ in range(40):
        z = rng.normal(size=(200, 6))
        z = {"normal": z, "skewed": np.exp(z), "correlated": z @ rng.normal(size=(6, 6))}[kind]
        result = homelearn.audit(z)
        tests = [*result["orders_whitened"].values()]
        tests += [] if kind == "correlated" else result["orders"].values()
        p_values += [test["p_value"] for test in tests]
        findings += len(result["triples"])
    assert np.mean(np.array(p_values) <= 0.05) < 0.12
    assert 0.4 < np.mean(p_values) < 0.6
    assert findings == 0


def test_dead_and_duplicate_features_in_any_unit(rng):
    z = rng.normal(size=(300, 8))
    z[:, 1], z[:, 6] = 0.1, -3 * z[:, 2]
    result = homelearn.audit(z * 1e-9)
    assert (result["dead_features"], result["duplicate_features"]) == ([1], [[2, 6]])
    assert result["effective_rank"] == pytest.approx(5.9, abs=0.15)
    assert result["orders_whitened"]["3"]["p_value"] > 0.01


@pytest.mark.parametrize("rank", [0, 1])
def test_collapsed_embeddings(rank, rng):
    result = homelearn.audit(1 + rng.normal(size=(100, rank)) @ rng.normal(size=(rank, 32)))
    assert result["verdict"].startswith("The embeddings have collapsed")
    json.dumps(result, allow_nan=False)


def test_more_features_than_rows(rng):
    result = homelearn.audit(rng.normal(size=(40, 100)))
    assert result["sampling"]["features_whitened"] == 10
    assert result["verdict"].startswith("No redundancy")


def test_effective_rank_and_the_collapse_rule():
    healthy = torch.randn(2000, 16)
    assert effective_rank(healthy) == pytest.approx(16, abs=0.1)
    assert collapse(healthy) is None
    assert "effective rank" in collapse(healthy[:, :2].repeat(1, 8))
    assert "same output" in collapse(5 + 1e-4 * healthy)


def test_every_format_gives_the_same_sample(rng, tmp_path):
    z = rng.normal(size=(10_500, 3)).astype(np.float32)
    np.save(tmp_path / "z.npy", z)
    np.savez(tmp_path / "z.npz", embeddings=z, other=z + 1)
    pq.write_table(
        pa.table({"path": ["a"] * len(z), "embedding": list(z)}), tmp_path / "lists.parquet"
    )
    pq.write_table(
        pa.table({"id": range(len(z)), **dict(zip("abc", z.T, strict=True))}),
        tmp_path / "wide.parquet",
    )
    np.savetxt(tmp_path / "bare.csv", z, delimiter=",")
    expected = read_sample(tmp_path / "z.npy", 0)
    assert (expected.values.shape, expected.total_rows) == ((10_000, 3), 10_500)
    for file in tmp_path.iterdir():
        assert np.array_equal(read_sample(file, 0).values, expected.values), file


@pytest.mark.parametrize(
    "content",
    [
        'path,a,b\n"x,\ny.png",1.5,2\nz.png,3,-4\n',
        "\ufeffa;b\r\n1,5;2\r\n3;-4\r\n;\r\n",
        ",0,1\n0,1.5,2\n1,3,-4\n",
        "My embeddings\n\na\tb\tlabel\n1.5\t2\t7\n3\t-4\t8",
        "1.5,2\n3,-4\n",
        "0,1,path\n1.5,2,a\n3,-4,b\n",
    ],
)
def test_csv_as_people_save_it(content, tmp_path):
    (tmp_path / "z.csv").write_bytes(content.encode())
    assert read_sample(tmp_path / "z.csv", 0).values.tolist() == [[1.5, 2], [3, -4]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,x\n5,6\n", "Line 3, column 'b'"),
        ("a,b\n1,2\n3\n5,6\n", "Line 3, column 'b': '' is not"),
        ("a,b\n1,2\n3,4,5\n5,6\n", "line 3: 3 cells"),
        ("", "empty"),
    ],
)
def test_a_wrong_csv_names_the_place(content, message, tmp_path):
    (tmp_path / "z.csv").write_text(content)
    with pytest.raises(HomelearnError, match=message):
        read_sample(tmp_path / "z.csv", 0)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(50), "shape"),
        (np.zeros((5, 4)), "20 rows"),
        (np.full((30, 4), np.nan), "NaN"),
        ([["a"]], "numbers"),
    ],
)
def test_wrong_arrays_are_named(array, message):
    with pytest.raises(HomelearnError, match=message):
        homelearn.audit(array)


def test_the_command_prints_what_python_returns(cli, rng, tmp_path):
    np.save(tmp_path / "z.npy", z := rng.normal(size=(100, 5)))
    result = homelearn.audit(z)
    assert json.loads(cli("audit", tmp_path / "z.npy", "--json")[1]) == result
    assert cli("audit", tmp_path / "z.npy")[1].strip().endswith(result["verdict"])


def test_repeated_rows_count_once_unless_they_repeat_by_chance(rng):
    result = homelearn.audit(rng.normal(size=(80, 4)).repeat(5, 0))
    assert (result.sampling["rows"], "320 repeated rows" in result.verdict) == (80, True)
    assert homelearn.audit(rng.integers(2, size=(400, 4))).sampling["rows"] == 400


@pytest.mark.parametrize("header", ["", "image_id,a,b,c,fold\n", "n,a,b,c,target\n"])
def test_ids_and_labels_are_no_features_and_decimal_commas_are_read(header, rng, tmp_path):
    values = rng.normal(size=(30, 3)).round(3)
    cells = [",".join(f'"{v}"'.replace(".", ",") for v in row) for row in values]
    lines = [f"{7 * n},{own},{n % 3}\n" for n, own in enumerate(cells)]
    (tmp_path / "z.csv").write_text(header + "".join(lines))
    assert np.array_equal(read_sample(tmp_path / "z.csv", 0).values, values)


def test_a_row_of_totals_is_refused(tmp_path):
    (tmp_path / "z.csv").write_text("path,a,b\nx,1.5,2.5\ny,1.5,0.5\nTotal,3.0,3.0\n")
    with pytest.raises(HomelearnError, match="Line 4 sums up"):
        read_sample(tmp_path / "z.csv", 0)


def test_a_column_that_holds_no_numbers_is_named(tmp_path, caplog):
    (tmp_path / "z.csv").write_text("path,a,b,c\nx,1.5,(2.5),0.5\ny,0.5,(1.5),2.5\n")
    assert read_sample(tmp_path / "z.csv", 0).values.tolist() == [[1.5, 0.5], [0.5, 2.5]]
    assert "Left out, as no features: b" in caplog.text
