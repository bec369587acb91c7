"""`parl-lite reproduce`."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from parl_lite.cli.training import Resume, Scheduler, report_failures, resumable
from parl_lite.support.errors import missing_extra


def reproduce(
    words: Annotated[
        list[str] | None, Argument(metavar="[NAME] [-p KEY VALUE]...", show_default=False)
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new or empty folder for the report.")] = None,
    scheduler: Scheduler = None,
    resume: Resume = False,
) -> None:
    """Test claims about PARL over many seeds. With no NAME, list the reproductions."""
    name, values = _name_and_parameters(words or [])
    options = {"out": out and str(out), "scheduler": scheduler, "resume": resume or None}
    values |= {key: value for key, value in options.items() if value is not None}
    if name is None:
        if values:
            raise ValueError("give a reproduction's name; parl-lite reproduce alone lists them")
        _print_catalogue()
        return
    with resumable():
        try:
            from parl_lite.reproductions import runner
        except ModuleNotFoundError as error:
            raise missing_extra("a reproduction needs", error, "reproduce") from error
        study = runner.reproduce(name, values)
    _print_verdicts(study.out, name)


def _name_and_parameters(words: list[str]) -> tuple[str | None, dict[str, Any]]:
    """By hand, since Typer has no repeatable option of two values."""
    name, values = None, {}
    while words:
        word, *words = words
        if word in ("-p", "--parameters"):
            if len(words) < 2 or "-p" in words[:2]:
                raise ValueError("-p takes a name and a value, as in: -p seeds 5")
            key, value, *words = words
            values[key] = value
        elif name is None and not word.startswith("-"):
            name = word
        else:
            raise ValueError(f"unexpected {word!r}: a parameter is written -p KEY VALUE")
    return name, values


def _print_catalogue() -> None:
    from parl_lite.reproductions import Parameters
    from parl_lite.reproductions.designs import CATALOGUE

    def describe(key: str, field: Any, sizes: dict[str, dict[str, Any]]) -> None:
        by_size = [
            f"{size} {values[key]}".replace(", ", ",") for size, values in sizes.items() if key in values
        ]
        default = ", ".join(by_size) or (None if field.is_required() else field.default)
        print(f"  -p {key:<16} {field.description}{'' if default is None else f' ({default})'}")

    print("Every reproduction takes:")
    for key, field in Parameters.model_fields.items():
        describe(key, field, {})
    for name, model in CATALOGUE.items():
        print(f"\n{name}: {model.QUESTION}\n  On two cores: {model.TIMES}.")
        for key, field in model.model_fields.items():
            shared = Parameters.model_fields.get(key)
            if shared is None or shared.is_required() or shared.default != field.default:
                describe(key, field, model.SIZES)


def _print_verdicts(out: Path, name: str) -> None:
    from parl_lite.experiments.folder import read_record
    from parl_lite.reproductions.study import VERDICTS

    record = read_record(out / VERDICTS)
    assert record is not None
    for finding in record["findings"]:
        print(f"{finding['verdict']}: {finding['claim']}")
        print(textwrap.fill(finding["why"], 100, initial_indent="    ", subsequent_indent="    "))
    print(f"\nReport: {out / name}.html")
    report_failures(record["failures"])
