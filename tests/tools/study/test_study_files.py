"""Input as people really write it."""

import csv
import os

import pytest
from helpers import small

import escape_room as er
from escape_room.tools.cli import main
from escape_room.tools.store import workspace
from escape_room.tools.study import puzzle_files

pytestmark = pytest.mark.filterwarnings("ignore:.* is not UTF-8")
SAVED_AS = pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])


def saved(path, text, encoding):
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    return path


@SAVED_AS
def test_study_files(home, encoding):
    text = (
        'Name = " étude "  \nMODELS = " Sim:GPT-5.1"\nconditions = ["1strike", "Anchor "]\nAnchor-Games = 3\n'
    )
    expected = er.Study(
        name="étude", models=["sim:gpt-5.1"], conditions=["1-strike", "anchor"], anchor_games=3
    )
    assert er.load_study(saved(home / "mon étude.toml", text, encoding)) == expected


@SAVED_AS
def test_env_files(home, encoding):
    saved(home / ".env", "# clé\n openai_api_key = abc \nGEMINI_API_KEY='from file'\n", encoding)
    os.environ["GEMINI_API_KEY"] = "set"
    workspace.load_env()
    assert (os.environ["OPENAI_API_KEY"], os.environ["GEMINI_API_KEY"]) == ("abc", "set")


@SAVED_AS
@pytest.mark.parametrize(
    "text",
    ["question,answer\n2 × 3,6\n1 - 2,-1\n", "My sums\n\n Answer ; QUESTION\n6; 2 × 3\n;\n\n-1 ;1 - 2"],
)
def test_puzzle_files(home, encoding, text):
    found = puzzle_files.read(saved(home / "p.csv", text, encoding))
    assert [(puzzle.text, puzzle.answer) for puzzle in found] == [("1 - 2", -1), ("2 × 3", 6)]


@pytest.mark.parametrize(("line", "cause"), [("Total,7", "total"), ("x,1.200", "ambiguous")])
def test_a_doubtful_puzzle_is_refused_with_its_line(home, line, cause):
    with pytest.raises(er.EscapeRoomError, match=f"line 3: .*{cause}"):
        puzzle_files.read(saved(home / "p.csv", f"question,answer\n3 + 4,7\n{line}", "utf-8"))


def test_a_name_with_decomposed_accents(home):
    assert er.load_study(saved(home / "e\u0301tude.toml", 'models = "sim:truster"', "utf-8")).name == "étude"


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("rnus = 3", ["'rnus'", "nearest is 'runs'"]),
        ('conditions = ["smoth"]', ["condition", "nearest is 'smooth'"]),
        ('teams = ["sim:gpt-5.1", "sim:gpt-5.1", "sim:gtp-5.1"]', ["model", "nearest is 'sim:gpt-5.1'"]),
        ('teams = [["opnai:x", "sim:truster", "sim:truster"]]', ["nearest is 'openai'"]),
        ('teams = [["sim:truster", "sim:checker"]]', ["a list of three"]),
        ("games = 4", ["games", "mid2strike", "games = 5"]),
        ('name = "../out"', ["name", "'out'"]),
        ('name = "published"', ["name", "imported logs"]),
        ("runs = 0", ["runs"]),
        ("runs = true", ["runs"]),
        ("runs = 1000000000", ["runs", "100000"]),
        ("runs = 100000", ["2,000,000"]),
        ('memory = "windw"', ["nearest is 'window'"]),
        ('reasoning = "hgih"', ["nearest is 'high'"]),
        ('puzzles = "absent.csv"', ["absent.csv"]),
        ("runs = ", ["line 2"]),
        pytest.param("#" * 1_000_001, ["1 MB"], id="too large"),
    ],
)
def test_a_bad_study_is_refused_before_any_call(serve, home, capsys, line, named):
    server = serve()
    (home / "s.toml").write_text(f'models = "openai:gpt-5.1"\n{line}\n')
    assert main(["run", "s.toml", "--budget", "9"]) == 2
    said = capsys.readouterr().err
    assert all(part in said for part in named), said
    assert server.count == 0 and not (home / "data").exists()


def test_a_key_pasted_into_a_study_is_not_echoed():
    with pytest.raises(er.EscapeRoomError, match="key_env") as caught:
        small({"model": "openai:x", "key_env": "sk-pasted-by-mistake"})
    assert "pasted" not in str(caught.value)


def test_text_in_a_csv_is_never_a_formula(serve):
    serve()
    study = small({"model": "openai:gpt-5.1", "label": "=1+1"}, schedules={"@late": [2]})
    assert er.run(study, budget=100).complete
    for path in workspace.processed("small").glob("*.csv"):
        cells = [cell for line in csv.reader(path.read_text().splitlines()) for cell in line]
        assert "'=1+1" in cells and not any(cell.startswith(("=", "@", "+")) for cell in cells)


def test_a_file_with_the_other_spellings_that_earlier_releases_read_still_opens(home):
    (home / "spelt.toml").write_text(
        'models = [{ id = "m", base_url = "http://localhost:8000/v1", api_key_env = "MY_KEY" }]\n'
        'teams = [{ models = ["sim:checker"], name = "careful" }]\n'
        'verification_cost = 2\nreasoning_effort = "low"\n'
    )
    study = er.load_study("spelt.toml")
    assert (study.cost, study.reasoning, study.teams[0].label) == ((2,), ("low",), "careful")
    assert (study.models[0].name, study.models[0].key_env) == ("m", "MY_KEY")
