"""What each part of the classifier, the outlier detector and the copy finder gains.

python benchmarks/ablation.py DATA WORK [--studies NAME...]    it continues
python benchmarks/ablation.py                                  only print the tables

WORK holds the default's runs, as `adapting.py` leaves them. Only training splits are used. A part
is removed by an edit to a copy of the source: today's, or release 0.2.0's for a part that is gone.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from ablation_cases import SETS, write_cases
from ablation_parts import PARTS, RELEASE, WHOLE
from shared_sets import release_source, store, stored

ROOT = Path(__file__).parents[1]


def edited_source(version: str, edits: list[tuple[str, str, str]], folder: Path) -> Path:
    if version == RELEASE:
        release_source(folder)
    else:
        shutil.copytree(ROOT / "src", folder / "src")
    for name, old, new in edits:
        file = folder / "src" / "homelearn" / "tasks" / f"{name}.py"
        if old not in file.read_text():
            raise SystemExit(f"{name}.py no longer holds {old!r}. Update ablation_parts.py.")
        file.write_text(file.read_text().replace(old, new))
    return folder / "src"


def measured(study: str, version: str, edits: list, work: Path) -> dict[str, list[float]]:
    """Each measure, for each set."""
    with tempfile.TemporaryDirectory() as folder:
        source = edited_source(version, edits, Path(folder))
        cases = [work / name / "ablation.pickle" for name in SETS]
        command = [sys.executable, Path(__file__).with_name("ablation_scores.py"), study, *cases]
        environment = os.environ | {"PYTHONPATH": str(source)}
        return json.loads(subprocess.check_output(command, env=environment))


def table(study: str, results: dict[str, dict]) -> str:
    """A version's own row has its means. The others have the change, and that on the worst set."""
    measures = list(next(iter(results.values())))
    lines = [[study, *measures], ["---"] * (len(measures) + 1)]
    for version, parts in PARTS[study].items():
        whole = results[f"{version}: {WHOLE}"]
        lines.append([f"**{version}**", *(f"{np.mean(whole[m]):.1f}" for m in measures)])
        for part in list(parts)[1:]:
            changes = (np.subtract(results[f"{version}: {part}"][m], whole[m]) for m in measures)
            cells = (f"{c.mean():+.1f} ({c[np.abs(c).argmax()]:+.1f})" for c in changes)
            lines.append([f"Without {part}", *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("work", type=Path, nargs="?")
    parser.add_argument("--studies", nargs="+", choices=PARTS, default=list(PARTS))
    given = parser.parse_args()
    if given.work:
        write_cases(given.data, given.work)
    for study in given.studies:
        for version, parts in PARTS[study].items() if given.work else ():
            for part, edits in parts.items():
                key = f"{version}: {part}"
                if key not in stored("ablation").get(study, {}):
                    store("ablation", study, {key: measured(study, version, edits, given.work)})
        print(table(study, stored("ablation")[study]), end="\n\n")
