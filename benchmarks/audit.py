"""The time of `homelearn audit` on a large file of correlated, skewed embeddings.

python benchmarks/audit.py [--rows 1000000] [--features 512]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROWS_AT_ONCE = 50_000


def write_embeddings(file: Path, rows: int, features: int) -> None:
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((features // 4, features), dtype=np.float32)
    table = np.lib.format.open_memmap(file, "w+", np.float32, (rows, features))
    for start in range(0, rows, ROWS_AT_ONCE):
        part = table[start : start + ROWS_AT_ONCE]
        part[:] = (rng.standard_normal((len(part), len(mixing)), np.float32) @ mixing).clip(min=0)
    table.flush()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=512)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "embeddings.npy"
        write_embeddings(file, options.rows, options.features)
        began = time.monotonic()
        subprocess.run([sys.executable, "-m", "homelearn", "audit", file], check=True)
        print(f"\n{options.rows:,} × {options.features}: {time.monotonic() - began:.0f} s")
