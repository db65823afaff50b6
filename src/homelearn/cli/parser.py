"""The commands and their flags. Those of training come from `homelearn.options`."""

import argparse
import sys
from collections.abc import Collection
from pathlib import Path
from typing import NoReturn

import homelearn
from homelearn.option_values import OPTIONS, Option
from homelearn.options import OPTION_GROUPS

_DATA = "a folder of images, a label table (.csv), .npy, .npz, .parquet, or CIFAR or MNIST files"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, without the pages of usage that would bury it."""
        print(f"Error: {message}. See `{self.prog} --help`.", file=sys.stderr)
        raise SystemExit(2)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="homelearn",
        description=homelearn.__doc__,
    )
    parser.add_argument("--version", action="version", version=f"homelearn {homelearn.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str, *inputs: str, out: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        helps = {
            "run": "the --out folder of a training",
            "data": _DATA,
            "file": ".npy, .npz, .parquet or .csv",
        }
        for each in inputs:
            sub.add_argument(each, type=Path, metavar=each.upper(), help=helps[each])
        if out:
            sub.add_argument("--out", type=Path, required=True, metavar=out, help="where to write")
        return sub

    demo = command("demo", "train and score an encoder on bundled digits, in about a minute")
    demo.add_argument(
        "--out", type=Path, default=Path("homelearn-demo"), metavar="RUN", help="where to write"
    )

    train = command(
        "train", "train an encoder without labels, or continue a run", "data", out="RUN"
    )
    _add_training_options(train)

    evaluate = command(
        "eval", "score a run on labelled images, beside its baselines", "run", "data"
    )
    evaluate.add_argument(
        "--no-baselines",
        dest="baselines",
        action="store_false",
        help="score only the trained encoder",
    )

    embed = command(
        "embed", "write each image's embedding", "run", "data", out="FILE.npz|.parquet|.csv"
    )

    predict = command(
        "predict", "classify images from a few labelled ones", "run", "data", out="FILE.csv"
    )
    predict.add_argument(
        "--labelled", type=Path, required=True, metavar="DATA", help="the examples"
    )

    export = command("export", "write the encoder for plain timm, or as ONNX", "run", out="DIR")
    export.add_argument("--format", choices=["safetensors", "onnx"], default="safetensors")

    audit = command("audit", "test any model's embeddings for redundancy", "file")
    audit.add_argument("--seed", type=int, default=0, help="of the sampling and the shuffles")

    report = command("report", "write report.html for a run, finished or not", "run")

    compare = command("compare", "train and score several methods alike", "data", out="DIR")
    methods = OPTIONS["method"].choices
    compare.add_argument(
        "--methods",
        nargs="+",
        required=True,
        choices=methods,
        metavar="NAME",
        help=", ".join(methods),
    )
    compare.add_argument(
        "--seeds", type=int, default=3, metavar="N", help="runs of each method (default: 3)"
    )
    _add_training_options(compare, without={"method"})

    for sub in (evaluate, audit):
        sub.add_argument("--json", action="store_true", help="print one JSON object")
    for sub in (evaluate, embed, predict, report):
        sub.add_argument("--device", default="auto", help=OPTIONS["device"].help)
    return parser


def _add_training_options(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    out = "DIR --methods NAME..." if without else "RUN"
    parser.usage = f"%(prog)s DATA --out {out} [options]"
    parser.add_argument(
        "--config", type=Path, metavar="FILE.toml", help="options from a file; flags override them"
    )
    for group in OPTION_GROUPS:
        section = parser.add_argument_group(group.__doc__)
        for option in OPTIONS.values():
            if option.group is not group or option.name in without:
                continue
            if isinstance(option.default, bool):
                section.add_argument(
                    option.flag, action=argparse.BooleanOptionalAction, help=_help(option)
                )
            else:
                section.add_argument(
                    option.flag,
                    type=str,
                    nargs="+" if isinstance(option.default, tuple) else None,
                    metavar="N" if not isinstance(option.default, str) else "VALUE",
                    help=_help(option),
                )


def _help(option: Option) -> str:
    choices = f": {', '.join(option.choices)}" if option.choices else ""
    default = (
        " ".join(map(str, option.default)) if isinstance(option.default, tuple) else option.default
    )
    default = "fitted" if option.is_fitted else default
    return f"{option.help}{choices}" + (
        "" if default == "" or default is False else f" (default: {default})"
    )
