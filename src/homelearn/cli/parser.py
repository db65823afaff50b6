"""The commands and their flags, which are named as the public functions' parameters."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import homelearn
from homelearn.augment.options import AugmentOptions
from homelearn.config.option import Option, as_text
from homelearn.data.labels import options as table_options
from homelearn.data.options import DataOptions
from homelearn.settings.sections import OPTIONS, SECTIONS
from homelearn.training.options import LoopOptions, OptimiserOptions

_INPUTS = {
    "run": ("RUN", "the --out folder of a training"),
    "data": ("DATA", "a folder, archive, label table, array, parquet, CIFAR or MNIST"),
    "run or embeddings": ("RUN", "a run, or in place of RUN DATA a file that `embed` wrote"),
    "good": ("GOOD", "images of good parts, as any DATA, or a saved MODEL"),
    "array": ("FILE", ".npy, .npz, .parquet or .csv"),
}

# These sections' own defaults are not those of a run that adapts a backbone.
_OF_SCRATCH_RUNS = {*SECTIONS[AugmentOptions], *SECTIONS[LoopOptions], *SECTIONS[OptimiserOptions]}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, without the pages of usage that would bury it."""
        print(f"Error: {message}. See `{self.prog} --help`.", file=sys.stderr)
        raise SystemExit(2)


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Only what was given, so that the functions' own defaults hold."""
    parser = _Parser(prog="homelearn", description=homelearn.__doc__)
    parser.add_argument("--version", action="version", version=f"homelearn {homelearn.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str, *inputs: str, out: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=summary,
            description=summary,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
            formatter_class=lambda prog: argparse.HelpFormatter(prog, max_help_position=23),
        )
        for each in inputs:
            metavar, text = _INPUTS[each]
            is_optional = each == "data" and inputs[0] == "run or embeddings"
            sub.add_argument(
                each.split()[0], metavar=metavar, help=text, nargs="?" if is_optional else None
            )
        if out:
            is_needed = name not in ("demo", "search")
            sub.add_argument("--out", required=is_needed, metavar=out, help="where to write")
        return sub

    def task(name: str, summary: str, out: str) -> argparse.ArgumentParser:
        return command(name, summary, "run or embeddings", "data", out=out)

    command("demo", "train and score an encoder on bundled digits, in about a minute", out="RUN")
    inspect = command("inspect", "show what would be read, and what left out", "data")
    for option in SECTIONS[DataOptions].values():
        inspect.add_argument(option.flag, help=_help(option, True), metavar=option.name.upper())
    train = command(
        "train", "train an encoder without labels, or continue a run", "data", out="RUN"
    )
    evaluate = command("eval", "score a run, or a saved MODEL, on labelled images", "run", "data")
    evaluate.add_argument(
        "--no-baselines", dest="baselines", action="store_false", help="score only the run"
    )
    embed = command(
        "embed", "write each image's embedding", "run", "data", out="FILE.npz|.parquet|.csv"
    )
    embed.add_argument(
        "--bits", type=int, metavar="B", help="write binary codes of B bits to a .npz"
    )
    embed.add_argument("--coder", choices=["home", "pm"], help="what makes the bits independent")
    cluster = task("cluster", "find the kinds of images", "FILE.csv")
    cluster.add_argument("--count", type=int, metavar="K", help="clusters (default: fitted)")
    select = task("select", "choose the images most worth labelling", "FILE.csv")
    select.add_argument("--count", type=int, metavar="N", required=True, help="images to choose")
    select.add_argument(
        "--random", action="store_true", help="draw them at random, to measure the accuracy"
    )
    predict = task(
        "predict", "classify images from a few labelled ones, or by a saved MODEL", "FILE.csv"
    )
    for sub in (select, predict):
        sub.add_argument(
            "--labelled",
            metavar="LABELS",
            action="append",
            help="a label table, or labelled DATA; repeat it to add tables",
        )
    predict.add_argument(
        "--save", metavar="MODEL", help="a folder for the classifier, which then stands for RUN"
    )
    predict.add_argument("--by", metavar="COLUMN", help="count for each value of this column too")
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    predict.add_argument("--sort-into", metavar="DIR", help="link the images into class folders")
    for sub in (evaluate, predict):
        sub.add_argument(
            "--each-alone", action="store_true", help="let no answer of a MODEL depend on others"
        )
    label = task("label", "open a page on which to look, label and review", "")
    label.add_argument("--labels", required=True, metavar="FILE.csv", help="your table, new or not")
    label.add_argument(
        "--port", type=int, metavar="N", help="on this machine (default: a free one)"
    )
    label.add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the address"
    )
    search = task("search", "find the images most like some others", "FILE.html")
    search.add_argument(
        "--like", nargs="+", required=True, metavar="IMAGE", help="files, or paths in DATA"
    )
    search.add_argument("--count", type=int, metavar="K", help="matches for each (default: 10)")
    search.add_argument("--no-copies", dest="copies", action="store_false", help="leave out copies")
    check = task("check", "find copies, leaks, odd images and doubtful labels", "DIR")
    detect = command(
        "detect", "pass or fail parts, with heat maps, after good ones", "good", "data", out="DIR"
    )
    detect.add_argument(
        "--false-alarms", type=float, metavar="SHARE", help="of good images (default: 0.05)"
    )
    detect.add_argument(
        "--save", metavar="MODEL", help="a folder for the detector, which then stands for GOOD"
    )
    detect.add_argument(
        "--tile", type=int, metavar="N", help="pixels a side, or 0 for none (fitted to the images)"
    )
    detect.add_argument("--axes", help=_help(OPTIONS["axes"], True))
    detect.add_argument("--encoder", metavar="NAME", help="a timm transformer (default: DINOv2-S)")
    export = command(
        "export", "write an encoder for plain timm, or it or a MODEL as ONNX", "run", out="DIR"
    )
    export.add_argument(
        "--format", choices=["safetensors", "onnx"], help="(default: safetensors for a run)"
    )
    export.add_argument("--int8", action="store_true", help="ONNX at a quarter of the size")
    export.add_argument("--data", metavar="DATA", help="images on which to check --int8")
    audit = command("audit", "test any model's embeddings for redundancy", "array")
    audit.add_argument("--seed", metavar="N", help="of the sampling and the shuffles")
    report = command("report", "write report.html for a run, finished or not", "run")
    compare = command("compare", "train and score several methods alike", "data", out="DIR")
    methods = ", ".join(OPTIONS["method"].choices)
    compare.add_argument("--methods", nargs="+", required=True, metavar="NAME", help=methods)
    compare.add_argument("--seeds", type=int, metavar="N", help="runs of each method (default: 3)")

    for sub, out in ((train, "RUN"), (compare, "DIR --methods NAME...")):
        sub.usage = f"%(prog)s DATA --out {out} [options]"
        _add_training_options(sub, "--help-all" in arguments, with_method=sub is train)
        _add_table_options(sub, is_shown="--help-all" in arguments)
    for sub in (inspect, evaluate, predict, search, check, detect, audit):
        sub.add_argument("--json", action="store_true", help="print one JSON object")
    for sub in (evaluate, embed, cluster, select, predict, label, search, check, detect, report):
        sub.add_argument("--device", help=OPTIONS["device"].help.text)

    for sub in (inspect, evaluate, embed, cluster, select, predict, label, search, check, detect):
        _add_table_options(sub, is_shown=True)

    parsed = parser.parse_args(arguments)
    if parsed.command is None:
        parser.print_help()
        parser.exit()
    for name, value in vars(parsed).items():
        if name in OPTIONS and isinstance(value, list):
            setattr(parsed, name, ",".join(value))
    if len(getattr(parsed, "labelled", ())) == 1:
        (parsed.labelled,) = parsed.labelled
    return parsed


def _add_table_options(parser: argparse.ArgumentParser, is_shown: bool) -> None:
    group = parser.add_argument_group("A label table, where its headers and paths do not tell")
    for name, text in table_options.HELP.items():
        form: dict[str, Any] = {"metavar": "FOLDER" if name == "paths_from" else "HEADER"}
        if name == "as_classes":
            form = {"action": "store_true"}
        shown = text if is_shown else argparse.SUPPRESS
        group.add_argument(table_options.flag_of(name), help=shown, **form)


def _add_training_options(
    parser: argparse.ArgumentParser, show_all: bool, with_method: bool
) -> None:
    parser.add_argument("--help-all", action="help", help="show every option")
    parser.add_argument(
        "--config", metavar="FILE.toml", help="options from a file, under the flags"
    )
    for section, options in SECTIONS.items():
        group = parser.add_argument_group(section.__doc__) if show_all else parser
        for option in options.values():
            form: dict[str, Any] = {"metavar": "VALUE" if isinstance(option.default, str) else "N"}
            if isinstance(option.default, bool):
                form = {"action": argparse.BooleanOptionalAction}
            elif isinstance(option.default, tuple):
                form["nargs"] = "+"
            if with_method or option.name != "method":
                group.add_argument(option.flag, help=_help(option, show_all), **form)


def _help(option: Option, show_all: bool) -> str:
    if not (show_all or option.help.common):
        return argparse.SUPPRESS
    choices = option.choices if show_all or len(option.choices) < 5 else ()
    text = option.help.text + (f": {', '.join(choices)}" if choices else "")
    default = "off" if option.default is False else as_text(option.default)
    if option.help.fitted_to:
        when = "from scratch," if option.name in _OF_SCRATCH_RUNS else "usually"
        usually = f"; {when} {default}" if default else ""
        return f"{text} (fitted to {option.help.fitted_to}{usually})"
    return f"{text} (default: {default})" if default else text
