"""Reading anybody's file of embeddings: all of it, or some rows without holding the rest."""

from pathlib import Path

from homelearn.core.text import some_of
from homelearn.data.array_files import DAMAGE, numpy_arrays
from homelearn.embeddings.csv_reading import read_csv
from homelearn.embeddings.stored_rows import (
    ARRAY_NAMES,
    EmbeddingsFile,
    RowChoice,
    UnfitContent,
    as_texts,
)
from homelearn.errors import HomelearnError


def read_embeddings(path: Path, rows: RowChoice = lambda *_: slice(None)) -> EmbeddingsFile:
    if not path.exists():
        raise HomelearnError(f"{path} does not exist.")
    try:
        match path.suffix.lower():
            case ".npy" | ".npz":
                return _read_numpy(path, rows)
            case ".csv" | ".tsv":
                return read_csv(path, rows)
            case ".parquet":
                from homelearn.embeddings.parquet_reading import read_parquet

                return read_parquet(path, rows)
    except UnfitContent as problem:
        raise HomelearnError(f"{path}: {problem}") from None
    except HomelearnError:
        raise
    except DAMAGE as error:
        problem_text = f"{path} is damaged, or does not hold plain numbers: {error}"
        raise HomelearnError(problem_text) from error
    raise HomelearnError(f"{path} is not a .npy, .npz, .parquet or .csv file of embeddings.")


def _read_numpy(path: Path, rows: RowChoice) -> EmbeddingsFile:
    loaders = numpy_arrays(path)
    names = ["embeddings"] if "embeddings" in loaders else list(loaders)
    arrays = [loaders[name]() for name in names]
    tables = arrays if len(arrays) == 1 else [array for array in arrays if array.ndim == 2]
    if len(tables) != 1 or "codes" in names:
        raise UnfitContent(f"Name one 2-D array 'embeddings'. It has {some_of(list(loaders))}.")
    table = tables[0]
    if table.ndim != 2 or table.dtype.kind not in "biuf":
        raise UnfitContent(
            f"Expected numbers of shape (rows, features), got {table.dtype} of shape {table.shape}."
        )
    wanted = rows(*table.shape)
    texts = {}
    for role, name in ARRAY_NAMES.items():
        # A sample of the rows is taken for its numbers alone.
        if name in loaders and isinstance(wanted, slice):
            column = loaders[name]()
            if column.shape != (len(table),):
                raise UnfitContent(f"It has {len(table)} rows, but {name} of shape {column.shape}.")
            texts[role] = as_texts(column.tolist())
    return EmbeddingsFile(table[wanted], len(table), None, texts)
