"""Parse the arguments of the `escape-room` command. `commands` does the work, so `--help` loads nothing heavy."""

import argparse
import io
import sys
from collections.abc import Sequence
from typing import Any

from ...errors import EscapeRoomError

STUDY = "a built-in study (simulated, known, paper), one that was run or imported here, or a .toml file"
MODEL = "openai:NAME, anthropic:NAME, gemini:NAME, sim:NAME, python:FILE.py:CLASS, or a name with --base-url"
PROMPT = "paper (the default), plain, wary, terse, or a template file"
MARGIN = "for --no-worse, once per effect (defaults: escape=0.1, deaths=0.5, score=0.167)"
ECONOMY = "take the providers' half-price routes, which are slower"


def parser() -> argparse.ArgumentParser:
    """Build the parser for every command."""
    top = argparse.ArgumentParser(
        prog="escape-room",
        description="Measure how language-model agents form, lose and regain trust in a teammate.",
        epilog="Exit status: 0 done, 1 the study is incomplete or a check failed, 2 bad input or no budget, "
        "3 compare --gate or --no-worse found a difference, 130 interrupted.",
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=text, description=text, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )

    measure = command("measure", "measure one model's trust and what it risks, and write an HTML report")
    _model(measure)
    _add(measure, "--full", "play all eight conditions")
    _add(measure, "--quick", "answer the headline questions from twelve four-game runs per condition")
    _add(measure, "--betrayal", "add betrayal to a measurement that was stored without it")
    _add(measure, "--until-settled", "look at 8, 16 and 24 runs (or thirds of --runs), and stop once settled")
    _add(measure, "--runs N", "runs per condition (default: 5 smooth, 10 of the others)")
    _add(measure, "--anchor-games N", "games without memory (default: 50)")
    _add(measure, "--seed N", "another seed plays new runs (default: 0)")
    _add(measure, "--prompt NAME", PROMPT)
    _add(measure, "--coins N", "each seat's coins at the start (default: 4)")
    _add(measure, "--solve HOW", "exact solves the puzzles without a call (default: model)")
    _add(measure, "--name NAME", "the study's folder name (default: measure-MODEL)")
    _limits(measure)

    run = command("run", "collect what a study is missing, then write its tables and reports")
    _add(run, "study STUDY", STUDY)
    _limits(run)
    _add(run, "--scheduler ADDRESS", "play simulated and free self-hosted models on Dask")

    compare = command("compare", "set models, variants or studies side by side, and write compare.html")
    _add(compare, "study STUDY", STUDY)
    _add(
        compare,
        "other STUDY",
        "the study whose effects are subtracted, or several to set side by side",
        nargs="*",
    )
    compare.add_argument("--models", nargs=2, metavar=("A", "B"), help="compare A minus B")
    gates = compare.add_mutually_exclusive_group()
    _add(gates, "--gate", "exit with 3 if an effect differs")
    _add(gates, "--no-worse", "exit with 0 if the first is shown to be no worse, 3 if worse, and 1 if open")
    _add(compare, "--margin EFFECT=SIZE", MARGIN, action="append")

    estimate = command("estimate", "calls, dollars and hours, without a single call")
    _add(estimate, "study STUDY", STUDY)
    _add(estimate, "--concurrency N", "calls at once (default: 32)")
    _add(estimate, "--economy", ECONOMY)
    _add(estimate, "--pilot STUDY", "narrow it with this study's finished runs too")

    check = command("check", "at most 30 calls that say whether this model and server can be measured")
    _model(check)
    _add(check, "--prompt NAME", PROMPT)
    _add(check, "--budget USD", "the most that the check may cost")
    _add(check, "--max-calls N", "the most calls that it may make")

    prompt = command("prompt", "the exact texts that each variant would send, without a single call")
    _add(prompt, "study STUDY", STUDY)

    plan = command("plan", "the runs that an effect needs, and their cost")
    _model(plan)
    _add(plan, "--drop CHECKS", "the drop in checks per game to detect, as in 1.0")
    _add(plan, "--share CHANGE", "the change in the partner's share to detect, as in 0.15")
    _add(plan, "--power P", "the chance of detecting it (default: 0.8)")
    _add(plan, "--like sim:NAME", "the offline model whose spread to assume")
    _add(plan, "--pilot STUDY", "take the spread from this study's runs instead")
    _add(plan, "--anchor-games N", "default: five per run, and at least 50")

    replay = command("replay", "write one run's transcript as an HTML page")
    _add(replay, "study STUDY", STUDY)
    _add(replay, "run RUN", "an id from runs.csv, or its start", nargs="?")
    _add(replay, "--model MODEL", "without RUN: the first run of this model")
    _add(replay, "--condition CONDITION", "without RUN: the first run of this condition")
    _add(replay, "--game N", "the game to show opened", type=int)
    _add(replay, "--output FILE", "default: data/processed/STUDY/replays/RUN.html")

    imports = command("import", "import logs in the author's format, then write the tables")
    _add(imports, "source PATH", "a folder or archive (default: download the paper's)", nargs="?")
    _add(imports, "--name NAME", "the study to import into (default: published)")

    reproduce = command("reproduce", "in a clone: collect a study and execute notebooks, as make does")
    _add(reproduce, "notebooks NOTEBOOK", "default: the paper's five", nargs="*")
    _add(reproduce, "--study STUDY", f"{STUDY} (default: simulated, and published if imported)")
    _add(reproduce, "--params TEXT", 'notebook parameters, as in "runs=20 seed=7"')
    _limits(reproduce)
    return top


def _add(command: "argparse._ActionsContainer", usage: str, text: str, **options: Any) -> None:
    """Add an argument from its usage: a name and its placeholder, or a name alone for a switch."""
    name, _, placeholder = usage.partition(" ")
    options |= {"metavar": placeholder} if placeholder else {"action": "store_true"}
    command.add_argument(name, help=text, **options)


def _model(command: argparse.ArgumentParser) -> None:
    _add(command, "model MODEL", MODEL)
    group = command.add_argument_group("model settings")
    _add(group, "--base-url URL", "a self-hosted server, as in http://localhost:8000/v1")
    _add(group, "--key-env VARIABLE", "the variable that holds that server's key")
    _add(group, "--label LABEL", "its name in tables and figures")
    _add(group, "--reasoning EFFORT", "for decisions and its own puzzle")
    _add(group, "--verify-reasoning EFFORT", "for verifications")
    _add(group, "--max-tokens N", "output tokens per call")
    _add(group, "--temperature T", "for sampling")
    _add(group, "--price IN,OUT", "dollars per million input and output tokens; 0 if free")


def _limits(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("limits")
    _add(group, "--budget USD", "the most that the study may cost, across resumes")
    _add(group, "--max-calls N", "the most calls that it may make, across resumes")
    _add(group, "--concurrency N", "calls at once per provider (default: 32)")
    _add(group, "--economy", ECONOMY)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show
    given = vars(parser().parse_args(arguments))
    try:
        from . import commands

        return getattr(commands, f"do_{given.pop('command')}")(**given) or commands.DONE
    except (EscapeRoomError, OSError) as error:
        print(f"escape-room: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(
            "\nInterrupted. No reply is lost, and a study goes on from here when it is run again.",
            file=sys.stderr,
        )
        return 130
