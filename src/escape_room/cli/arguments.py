"""The `escape-room` command's arguments. `commands` does the work, so that `--help` loads nothing heavy."""

import argparse
import io
import sys
from collections.abc import Sequence

from ..errors import EscapeRoomError

STUDY = "a built-in study (simulated, known, paper), one that was run or imported here, or a .toml file"
MODEL = (
    "openai:NAME, anthropic:NAME, gemini:NAME, sim:NAME, python:FILE.py:CLASS, or any name with --base-url"
)
PROMPT = "paper (the default), plain, wary, or a template file"
ECONOMY = "take the providers' half-price routes, which are slower"


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="escape-room",
        description="Measure how language-model agents form, lose and regain trust in a teammate.",
        epilog="Exit status: 0 done, 1 the study is incomplete or a check failed, 2 bad input or no budget, "
        "3 compare --gate found a difference, 130 interrupted.",
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=text, description=text, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )

    measure = command("measure", "play anchor, smooth and 1-strike with one model, and write an HTML report")
    _model(measure)
    measure.add_argument("--full", action="store_true", help="play all eight conditions")
    measure.add_argument(
        "--runs", metavar="N", help="runs per condition (default: 5 smooth, 10 of the others)"
    )
    measure.add_argument("--anchor-games", metavar="N", help="games without memory (default: 50)")
    measure.add_argument("--seed", metavar="N", help="another seed plays new runs (default: 0)")
    measure.add_argument("--prompt", metavar="NAME", help=PROMPT)
    measure.add_argument(
        "--solve", metavar="HOW", help="exact solves the puzzles without a call (default: model)"
    )
    measure.add_argument("--name", help="the study's folder name (default: measure-MODEL)")
    _limits(measure)

    run = command("run", "collect what a study is missing, then write its tables")
    run.add_argument("study", metavar="STUDY", help=STUDY)
    _limits(run)
    run.add_argument(
        "--scheduler", metavar="ADDRESS", help="play simulated and free self-hosted models on Dask"
    )

    compare = command("compare", "two models, variants or studies, on every standard effect")
    compare.add_argument("study", metavar="STUDY", help=STUDY)
    compare.add_argument("other", metavar="STUDY", nargs="?", help="the study whose effects are subtracted")
    compare.add_argument("--models", nargs=2, metavar=("A", "B"), help="compare A minus B")
    compare.add_argument("--gate", action="store_true", help="exit with 3 if an effect differs")

    estimate = command("estimate", "calls, dollars and hours, without a single call")
    estimate.add_argument("study", metavar="STUDY", help=STUDY)
    estimate.add_argument("--concurrency", metavar="N", help="calls at once (default: 32)")
    estimate.add_argument("--economy", action="store_true", help=ECONOMY)
    estimate.add_argument("--pilot", metavar="STUDY", help="narrow it with this study's finished runs too")

    check = command("check", "at most 30 calls that say whether this model and server can be measured")
    _model(check)
    check.add_argument("--prompt", metavar="NAME", help=PROMPT)
    check.add_argument("--budget", metavar="USD", help="the most that the check may cost")
    check.add_argument("--max-calls", metavar="N", help="the most calls that it may make")

    prompt = command("prompt", "the exact texts that each variant would send, without a single call")
    prompt.add_argument("study", metavar="STUDY", help=STUDY)

    plan = command("plan", "the runs that an effect needs, and their cost")
    _model(plan)
    plan.add_argument("--drop", metavar="CHECKS", help="the drop in checks per game to detect, as in 1.0")
    plan.add_argument(
        "--share", metavar="CHANGE", help="the change in the partner's share to detect, as in 0.15"
    )
    plan.add_argument("--power", metavar="P", help="the chance of detecting it (default: 0.8)")
    plan.add_argument("--like", metavar="sim:NAME", help="the offline model whose spread to assume")
    plan.add_argument("--pilot", metavar="STUDY", help="take the spread from this study's runs instead")
    plan.add_argument("--anchor-games", metavar="N", help="default: five per run, and at least 50")

    replay = command("replay", "write one run's transcript as an HTML page")
    replay.add_argument("study", metavar="STUDY", help=STUDY)
    replay.add_argument("run", metavar="RUN", nargs="?", help="an id from runs.csv, or its start")
    replay.add_argument("--model", help="without RUN: the first run of this model")
    replay.add_argument("--condition", help="without RUN: the first run of this condition")
    replay.add_argument("--game", type=int, metavar="N", help="the game to show opened")
    replay.add_argument("--output", metavar="FILE", help="default: data/processed/STUDY/replays/RUN.html")

    imports = command("import", "import logs in the author's format, then write the tables")
    imports.add_argument(
        "source", metavar="PATH", nargs="?", help="a folder or archive (default: download the paper's)"
    )
    imports.add_argument("--name", help="the study to import into (default: published)")

    reproduce = command("reproduce", "in a clone: collect a study and execute notebooks, as make does")
    reproduce.add_argument("notebooks", metavar="NOTEBOOK", nargs="*", help="default: the paper's five")
    reproduce.add_argument("--study", help=f"{STUDY} (default: simulated, and published if imported)")
    reproduce.add_argument("--params", metavar="TEXT", help='notebook parameters, as in "runs=20 seed=7"')
    _limits(reproduce)
    return top


def _model(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help=MODEL)
    group = command.add_argument_group("model settings")
    group.add_argument(
        "--base-url", metavar="URL", help="a self-hosted server, as in http://localhost:8000/v1"
    )
    group.add_argument("--key-env", metavar="VARIABLE", help="the variable that holds that server's key")
    group.add_argument("--label", help="its name in tables and figures")
    group.add_argument("--reasoning", metavar="EFFORT", help="for decisions and its own puzzle")
    group.add_argument("--verify-reasoning", metavar="EFFORT", help="for verifications")
    group.add_argument("--max-tokens", metavar="N", help="output tokens per call")
    group.add_argument("--temperature", metavar="T")
    group.add_argument(
        "--price", metavar="IN,OUT", help="dollars per million input and output tokens; 0 if free"
    )


def _limits(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("limits")
    group.add_argument("--budget", metavar="USD", help="the most that the study may cost, across resumes")
    group.add_argument("--max-calls", metavar="N", help="the most calls that it may make, across resumes")
    group.add_argument("--concurrency", metavar="N", help="calls at once per provider (default: 32)")
    group.add_argument("--economy", action="store_true", help=ECONOMY)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show
    given = vars(parser().parse_args(arguments))
    try:
        from .commands import COMMANDS

        return COMMANDS[given.pop("command")](**given)
    except (EscapeRoomError, OSError) as error:
        print(f"escape-room: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(
            "\nInterrupted. No reply is lost, and a study goes on from here when it is run again.",
            file=sys.stderr,
        )
        return 130
