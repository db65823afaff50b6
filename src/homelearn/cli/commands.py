"""What each command calls and prints. Imports wait until a command needs them."""

import json
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from homelearn.errors import HomelearnError
from homelearn.option_values import OPTIONS, Values
from homelearn.terminal import printable, say


def _options(arguments: Namespace) -> Values:
    given = {name: value for name, value in vars(arguments).items() if name in OPTIONS}
    return {
        name: ",".join(value) if isinstance(value, list) else value for name, value in given.items()
    }


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="   ")


def _print_scores(result: Mapping[str, Any]) -> None:
    from homelearn.evaluation.scores import score_rows
    from homelearn.runs.evaluating import BASELINES

    columns = {"Trained": score_rows(dict(result))}
    columns |= {title: score_rows(result[key]) for key, title in BASELINES.items() if key in result}
    rows = [[name, *(f"{c[name]:.1f}" for c in columns.values())] for name in columns["Trained"]]
    _print_table([["Accuracy, %", *columns], *rows])
    print(
        f"{result['classes']} classes, {result['train_images']} labels, "
        f"{result['test_images']} images scored. {result['note']}"
    )


def _demo(arguments: Namespace) -> None:
    from homelearn.runs.demo import demo

    _print_scores(demo(arguments.out))
    say(f"Open {arguments.out / 'report.html'}, then try `homelearn train` on your images.")


def _train(arguments: Namespace) -> None:
    from homelearn.runs.training import train

    train(arguments.data, arguments.out, config=arguments.config, **_options(arguments))


def _eval(arguments: Namespace) -> None:
    from homelearn.runs.evaluating import evaluate

    result = evaluate(
        arguments.run, arguments.data, baselines=arguments.baselines, device=arguments.device
    )
    if arguments.json:
        say(result["note"])
        print(json.dumps(result))
    else:
        _print_scores(result)


def _embed(arguments: Namespace) -> None:
    from homelearn.runs.embedding import embed_to_file

    rows = embed_to_file(arguments.run, arguments.data, arguments.out, arguments.device)
    say(f"Wrote {rows} embeddings to {arguments.out}")


def _predict(arguments: Namespace) -> None:
    from homelearn.runs.predicting import predict_to_file

    result = predict_to_file(
        arguments.run, arguments.data, arguments.labelled, arguments.out, arguments.device
    )
    say(f"Wrote {result.predicted} predictions to {arguments.out}, the least certain first.")
    if result.classifier.accuracy is None:
        print("The accuracy cannot be estimated until a class has 2 labelled images or groups.")
    else:
        print(
            f"Cross-validated accuracy: {result.classifier.accuracy:.1f}%, from {result.labelled} "
            f"labels in {len(result.classifier.classes)} classes."
        )


def _export(arguments: Namespace) -> None:
    from homelearn.runs.exporting import export
    from homelearn.runs.folder import Run

    export(Run(arguments.run), arguments.out, arguments.format)
    say(f"Exported to {arguments.out}. Its README.md shows how to load it.")


def _audit(arguments: Namespace) -> None:
    from homelearn.diagnostics.auditing import audit_sample
    from homelearn.diagnostics.embedding_files import read_sample
    from homelearn.diagnostics.verdict import predictability_note, sampling_note

    seed = OPTIONS["seed"].checked(arguments.seed)
    audit = audit_sample(read_sample(arguments.file, seed), seed)
    if arguments.json:
        print(json.dumps(audit))
        return
    print(sampling_note(audit))
    print(
        f"Effective rank: {audit['effective_rank']:.1f} of {audit['features']}. Dead features: "
        f"{len(audit['dead_features'])}. Duplicates: {len(audit['duplicate_features'])}.\n"
    )
    rows = [
        [
            f"{order}{kind}",
            *(
                f"{test[key]:.3g}"
                for key in ("energy", "null_energy", "p_value", "detection_limit")
            ),
        ]
        for kind, tests in (("", audit["orders"]), (", whitened", audit["orders_whitened"]))
        for order, test in tests.items()
    ]
    _print_table([["Order", "Energy", "Shuffled", "p-value", "Lone moment needed"], *rows])
    print(f"\n{predictability_note(audit)}\n\nVerdict: {printable(audit['verdict'])}")


def _report(arguments: Namespace) -> None:
    from homelearn.runs.folder import Run
    from homelearn.runs.reporting import write_report

    run = Run(arguments.run)
    write_report(run, device=arguments.device)
    say(f"Wrote {run.report_file}")


def _compare(arguments: Namespace) -> None:
    from homelearn.runs.comparing import MEASURES, compare

    comparison = compare(
        arguments.data,
        arguments.out,
        arguments.methods,
        arguments.seeds,
        arguments.config,
        **_options(arguments),
    )

    def cell(mean: float | None, deviation: float | None) -> str:
        return (
            "-"
            if mean is None
            else f"{mean:.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")
        )

    rows = [
        [method, str(len(results)), *(cell(*comparison.summary(method, m)) for m in MEASURES)]
        for method, results in comparison.results.items()
    ]
    _print_table([["Method", "Seeds", *MEASURES.values()], *rows])
    say(f"Wrote results.csv and results.png in {arguments.out}")
    if comparison.unfinished:
        say(f"{comparison.unfinished} runs are unfinished. Run the same command to continue.")
    if comparison.failures:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in comparison.failures.items())
        raise HomelearnError(f"{len(comparison.failures)} runs failed:{reasons}")


COMMANDS: dict[str, Callable[[Namespace], None]] = {
    "demo": _demo,
    "train": _train,
    "eval": _eval,
    "embed": _embed,
    "predict": _predict,
    "export": _export,
    "audit": _audit,
    "report": _report,
    "compare": _compare,
}
