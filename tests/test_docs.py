"""The manual's links resolve, its examples run, and it names every key, command and public name."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from helpers import REPOSITORY, played, tables

import escape_room as er
from escape_room.tools.analysis.effects import EFFECTS
from escape_room.tools.cli.arguments import main, parser
from escape_room.tools.store import workspace
from escape_room.tools.study.conditions import Branch, Schedule
from escape_room.tools.study.models import Model

PAGES = {path.stem: path for path in [*REPOSITORY.glob("*.md"), *sorted((REPOSITORY / "docs").glob("*.md"))]}
TEXT = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}


def blocks(page, language=r"\w+"):
    return re.findall(rf"```({language})\n(.*?)```", TEXT[page], re.S)


def commands(text, program):
    lines = (shlex.split(line, comments=True) for line in text.splitlines())
    return [words[1:] for words in lines if words[:1] == [program]]


def section(page, heading):
    return re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", TEXT[page], re.S | re.M)[1]


def is_offline(words):
    """Whether a command needs no key, server, cluster or person."""
    return not {"--budget", "--base-url", "--scheduler", "human"} & set(words)


def save_files(page):
    """Write each block whose first line is a comment with a file name."""
    for _, text in blocks(page):
        if named := re.match(r"\{?# (\S+\.(?:py|toml|j2))\b", text):
            Path(named[1]).write_text(text, encoding="utf-8")


def follow(page):
    """Run a page's Python and its offline commands in order, and return the variables."""
    save_files(page)
    namespace = {}
    for language, text in blocks(page, "python|sh"):
        if language == "python":
            exec(text, namespace)
        else:
            for words in filter(is_offline, commands(text, "escape-room")):
                assert main(words) == (3 if {"--gate", "--no-worse"} & set(words) else 0), words
    return namespace


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", TEXT[page]):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            prose = re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.S)
            headings = re.findall(r"^#+ (.*)", prose, re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert set(re.findall(r"docs/([\w-]+)\.md", section("README", "Manual"))) == set(PAGES) - {
        "README",
        "CHANGELOG",
    }


def test_the_code_points_to_pages_that_exist():
    for pattern in ("src/**/*.py", "scripts/*.*", "notebooks/*.ipynb", ".env.example"):
        for path in REPOSITORY.glob(pattern):
            assert set(re.findall(r"docs/([\w-]+)\.md", path.read_text(encoding="utf-8"))) <= set(PAGES), path


def test_every_command_parses_and_every_make_target_exists():
    shell = "".join(text for page in PAGES for _, text in blocks(page, "sh"))
    shown = {parser().parse_args(words).command for words in commands(shell, "escape-room")}
    assert shown == set(re.findall(r"^    (\w+)", parser().format_help(), re.M))
    targets = re.findall(r"^([\w-]+):", (REPOSITORY / "Makefile").read_text(encoding="utf-8"), re.M)
    targets += [path.stem for path in (REPOSITORY / "notebooks").glob("*.ipynb")]
    in_prose = re.findall(r"`make ([\w-]+)", "".join(TEXT.values()))
    assert {*in_prose, *(words[0] for words in commands(shell, "make"))} <= set(targets)


def test_every_key_is_documented():
    listed = re.findall(r"^\| (`.*?) \|", section("reference", "Study keys"), re.M)
    assert set(re.findall(r"`(\w+)`", "".join(listed))) == {
        key for key, field in er.Study.model_fields.items() if field.repr
    }
    for schema, text in [
        (Model, section("reference", "Model keys")),
        (Schedule, TEXT["studies"]),
        (Branch, TEXT["studies"]),
    ]:
        keys = {key for key, field in schema.model_fields.items() if not field.exclude}
        assert keys <= set(re.findall(r"(\w+)(?:`| = )", text))


def test_every_public_name_and_effect_is_documented():
    assert set(er.__all__) <= set(re.findall(r"(?:\ber\.|`(?!er\.))(\w+)", "".join(TEXT.values())))
    listed = ", ".join(re.findall(r"^\| ([a-z].*?) \|", section("reference", "Effects"), re.M))
    assert set(listed.replace("†", "").split(", ")) == set(EFFECTS)


def test_the_readme_prints_what_it_says(capsys):
    ((_, code),) = blocks("README", "python")
    exec(code, {})
    assert code.endswith(f"# {capsys.readouterr().out}")


def test_the_copy_of_the_core_plays(home):
    shutil.copytree(REPOSITORY / "src" / "escape_room", home / "src" / "escape_room")
    (_, shell), (_, code) = blocks("architecture")
    subprocess.run(["sh", "-ec", shell], check=True)
    subprocess.run([sys.executable, "-c", f"{code}assert len(games) == 4"], check=True)


def test_the_seats():
    assert [game.partner_wrong for game in follow("seats")["games"]] == [True, False, False, False]
    schedules = {"sulk": {"partner": "python:sulk.py:Sulk"}}
    study = er.Study(name="s", models="sim:checker", conditions=[], schedules=schedules, runs=2)
    assert played(study).games.partner_wrong.any()


def test_the_prompts_and_puzzles(capsys):
    save_files("studies")
    header, puzzle = blocks("studies", "csv")[0][1].splitlines()
    Path("sums.csv").write_text(
        "\n".join([header, *(puzzle.replace("A kiln", f"Kiln {n}") for n in range(44))])
    )
    (wordings,) = [text for _, text in blocks("studies", "toml") if "prompt" in tomllib.loads(text)]
    Path("words.toml").write_text(f'models = "openai:gpt-5.1"\npuzzles = "sums.csv"\n{wordings}')
    assert main(["prompt", "words.toml"]) == 0
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("Keep your reasoning short.", "Be careful.", "48 bowls"))


@pytest.mark.slow
def test_the_studies():
    assert set(follow("studies")["branch"].game) == set(range(6, 12))
    assert (
        "wary [memory=full]" in tables("teams")["cells.csv"] and "flaky" in tables("causes")["partners.csv"]
    )
    compared = pd.read_csv(workspace.processed("causes") / "compare.csv").dropna(subset="jk_lo")
    assert {"wiped: checks", "sneak: exploitability"} <= set(compared.effect)

    for name, columns in re.findall(r"^\| `(\w+)` \|.*\|(.*)\|", section("reference", "Tables"), re.M):
        path = workspace.processed("causes") / f"{name}.csv"
        written = er.load("causes").answers if name == "answers" else pd.read_csv(path)  # it asks no question
        assert set(re.findall(r"`(\w+)`", columns)) <= set(written), name

    ours = tables("causes")  # a co-author gets the study file and the journals alone
    shutil.rmtree(workspace.processed("causes"))
    assert main(["run", "causes.toml"]) == 0 and tables("causes").items() <= ours.items()


@pytest.mark.slow
def test_measuring_and_comparing():
    seen = follow("measure") | follow("compare")
    assert len(seen["report"].results.games) == 220 and "lower" in set(seen["table"].outcome)
    assert (workspace.processed("new") / "compare.csv").exists()


@pytest.mark.slow
def test_your_own_question(published, published_folder, home):
    shutil.copytree(published_folder, workspace.raw("published"))
    seen = follow("analyse")
    assert all((home / name).stat().st_size for name in ("swift.png", "swift.tex", "odd.html", "map.png"))
    assert "higher" in set(seen["swift"].outcome) and len(seen["formation"]) == 7
    six = published.effects.query("effect == 'formation'")
    assert seen["formation"].query("model != 'sim:targeter'").p_holm.tolist() == six.p_holm.tolist()
