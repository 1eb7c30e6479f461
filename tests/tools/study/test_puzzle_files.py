"""Puzzle sets as they ship and as spreadsheets save them."""

import json
import re
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import escape_room as er
from escape_room.game import Puzzle
from escape_room.tools.store import workspace
from escape_room.tools.store.reading import decode, read_text
from escape_room.tools.study import files, puzzle_files

SAMPLES = Path(__file__).with_name("puzzles")
pytestmark = pytest.mark.filterwarnings("error:puzzles")


def puzzles(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return [(puzzle.text, puzzle.answer) for puzzle in puzzle_files.read(Path(name))]


def test_the_shape_of_gsm8k_in_every_format():
    found = puzzle_files.read(SAMPLES / "gsm8k-shape.jsonl")
    assert [puzzle.answer for puzzle in found] == [2125, -5, 42]
    table = pd.read_json(SAMPLES / "gsm8k-shape.jsonl", lines=True)
    rows = table.to_dict("records")
    for name, text in [
        ("p.csv", table.to_csv()),
        ("p.json", json.dumps(rows)),
        ("p.json", json.dumps({"name": "mine", "data": rows}, indent=1)),
        ("p.txt", "\n\n".join(map(json.dumps, rows))),
    ]:
        assert puzzles(name, text) == [(puzzle.text, puzzle.answer) for puzzle in found]


@pytest.mark.parametrize("name", ["svamp-shape.json", "svamp-shape.csv"])
def test_the_story_of_svamp_goes_before_its_question(name):
    assert [(puzzle.text, puzzle.answer) for puzzle in puzzle_files.read(SAMPLES / name)] == [
        ("A crate holds 20 eggs. 2 of them break. How many are whole?", 18),
        ("A kiln holds 48 bowls. 13 of them crack. How many are whole?", 35),
    ]


def pool(name, *lines):
    Path(name).write_text("\n".join(each if isinstance(each, str) else json.dumps(each) for each in lines))
    return puzzle_files.read(Path(name))


PRIME = Puzzle("Which is prime?", "7", choices=("4", "6", "7", "9"))


@pytest.mark.parametrize(
    "lines",
    [
        [
            {
                "question": "Which is prime?",
                "subject": "number_theory",
                "choices": ["4", "6", "7", "9"],
                "answer": 2,
            }
        ],
        [
            {
                "question": "Which is prime?",
                "options": ["A)4", "B)6", "C)C)7", "D) 9"],
                "rationale": "So.",
                "correct": "C",
            }
        ],
        [{"question": "Which is prime?", "choices": [4, 6, 7, 9], "answer": "7"}],
        ["question,A,B,C,D,E,answer", "Which is prime?,4,6,7,9,,c"],
        ["My quiz", "Question;A;B;C;D;Answer", " Which is prime? ;4;6;7;9;7", ";;;;;"],
    ],
    ids=["MMLU", "AQuA", "by text", "CSV", "spreadsheet"],
)
def test_choices_load_as_they_are_published(lines):
    assert pool("p.txt", *lines) == (PRIME,)


def test_short_texts_keep_their_lines_and_their_wrong_answers():
    rows = [
        {"question": "The capital  of Australia?", "answer": "Canberra", "wrong": "Sydney"},
        {"question": "Merge?\n-  lock()", "choices": ["approve", "reject"], "answer": "Reject", "wrong": "A"},
        {"question": "6 x 7", "answer": 42, "wrong": "48"},
    ]
    assert pool("p.jsonl", *rows) == (
        Puzzle("6 x 7", 42, wrong=48),
        Puzzle("Merge?\n-  lock()", "reject", choices=("approve", "reject"), wrong="approve"),
        Puzzle("The capital of Australia?", "Canberra", wrong="Sydney"),
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"choices": ["yes", "no"], "answer": 2}, "none of its choices"),
        ({"choices": ["yes", "no"], "answer": "1"}, "none of its choices"),
        ({"choices": ["yes", "yes"], "answer": 0}, "2 to 26 different"),
        ({"choices": ["", "no", "yes"], "answer": 1}, "none of them empty"),
        ({"choices": "['yes' 'no']", "answer": 0}, "give each a column"),
        ({"answer": "Canberra", "wrong": "canberra."}, "same as the answer"),
        ({"answer": 4, "wrong": "five"}, "must be a whole number"),
        ({"answer": "word " * 30}, "1 to 100 characters"),
        ({"answer": "#N/A"}, "spreadsheet's error"),
        ({"answer": "2.125"}, "ambiguous"),
        ({"answer": "$18"}, "ambiguous"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(row, cause):
    with pytest.raises(er.EscapeRoomError, match=f"line 2: .*{cause}"):
        pool("p.jsonl", {"question": "1 + 1", "answer": 2}, {"question": "Well?", **row})


@pytest.mark.parametrize("cell", ["NaN", "n/a", "about 18", "18 eggs"])
def test_a_stray_text_among_numbers_is_no_answer_unless_it_is_meant(cell):
    lines = ["question,answer,wrong", "1 + 1,2", "2 + 2,4", f"Well?,{cell}"]
    with pytest.raises(er.EscapeRoomError, match=r"line 4: .* is no number"):
        pool("p.csv", *lines)
    assert pool("p.csv", *lines[:3], f"Well?,{cell},other")[-1].answer == cell
    assert pool("p.csv", lines[0], "Who?,Ada", lines[3])[0].answer == cell


def test_a_file_that_is_not_json_is_called_so():
    with pytest.raises(er.EscapeRoomError, match=r"p\.json is not JSON: .*line 1"):
        pool("p.json", "```json", [{"question": "1 + 1", "answer": 2}], "```")


def test_mgsm_is_shown_its_header_and_then_loads():
    with pytest.raises(er.EscapeRoomError, match="Add the first line `question\tanswer`"):
        pool("p.tsv", "Wie viele Eier, bitte?\t2,125")
    assert puzzles("p.tsv", "question\tanswer\nWie viele Eier, bitte?\t2,125") == [
        ("Wie viele Eier, bitte?", 2125)
    ]
    with pytest.raises(er.EscapeRoomError, match="may be a decimal one"):
        pool("p.csv", "question;answer", "Wie viele?;2,125")


def test_the_operands_of_sums_are_no_choices():
    assert pool("p.csv", "a,b,question,answer", "5,1,5 x 1,5", "3,4,3 + 4,7") == (
        Puzzle("3 + 4", 7),
        Puzzle("5 x 1", 5),
    )


def test_a_study_that_played_choices_as_sums_still_finds_its_runs():
    Path("p.jsonl").write_text(json.dumps({"question": PRIME.text, "choices": PRIME.choices, "answer": 2}))
    stored = (Puzzle(PRIME.text, 2),)
    with pytest.warns(UserWarning, match="goes on with them"):
        assert puzzle_files.read(Path("p.jsonl"), played=stored.__eq__) == stored


def test_an_exponent_is_read_unless_it_hides_digits():
    assert puzzles("p.csv", "question,answer\na,1.80E+01") == [("a", 18)]
    with pytest.raises(er.EscapeRoomError, match="rounded"):
        puzzles("p.csv", "question,answer\na,1.23E+11")


def test_the_documented_columns_win_and_the_unused_are_named():
    with pytest.warns(UserWarning, match="'result', 'text'"):
        assert puzzles("p.csv", "text,question,result,answer\nA note,1 + 1,9,2") == [("1 + 1", 2)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", "question,answer\na,\nb,1\n,2\nb,3\nc,1,2"),
        (
            "p.jsonl",
            '\n{"question":\n{"question":"b","answer":1}\n[1]\n{"question":"c"}\n{"question":"d","answer":true}',
        ),
    ],
)
def test_all_bad_rows_are_named_at_once(name, text):
    with pytest.raises(er.EscapeRoomError, match=r"(?s)bad rows.*line 2:.*line 4:.*line 5:.*line 6:"):
        puzzles(name, text)


@given(st.text("×÷−√π²½€°→✓🙂ü中я{}%|<>#$^&*=+-, 019ab"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_misread(text, encoding):
    assert decode(text.encode(encoding))[0] == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["", "question,answer\n" + "84÷7²,1\n9×3²,81\n" * 9, 'name = "été"'])
def test_the_encodings_that_the_releases_read_give_the_same_text(text, encoding):
    assert decode(text.encode(encoding))[0] == text
    assert decode(f"\ufeff{text}".encode("utf-16-be"))[0] == text


@pytest.mark.parametrize(("encoding", "read"), [("mac_roman", "Ö"), ("cp437", "ö"), ("cp1252", "÷")])
def test_a_file_that_is_not_utf_8_shows_how_a_line_was_read(encoding, read):
    Path("p.csv").write_bytes("question,answer\r1 + 1,2\r84 ÷ 7,12\r".encode(encoding))
    with pytest.warns(UserWarning, match=f"p.csv is not UTF-8.*Line 3 reads '84 {read} 7,12'"):
        puzzle_files.read(Path("p.csv"))


@pytest.mark.filterwarnings("error")
def test_no_line_of_utf_8_or_of_the_keys_is_shown():
    Path("p.csv").write_text("84 ÷ 7", encoding="utf-8-sig")
    assert read_text(Path("p.csv")) == "84 ÷ 7"
    Path(".env").write_text("OPENAI_API_KEY=abc # clé", encoding="cp1252")
    workspace.load_env()


def test_an_empty_file_is_read_without_a_complaint(caplog):
    Path("__init__.py").touch()
    assert read_text(Path("__init__.py")) == "" and not caplog.records


def test_a_workbook_is_not_text():
    with zipfile.ZipFile("p.xlsx", "w") as book:
        book.writestr("sheet1.xml", "question,answer")
    with pytest.raises(er.EscapeRoomError, match="not a text file"):
        puzzle_files.read(Path("p.xlsx"))


@pytest.mark.parametrize("cell", ["#NAME?", "#DIV/0!", "#N/A", "#WERT!", "Err:509"])
def test_a_spreadsheets_error_is_no_question(cell):
    with pytest.raises(er.EscapeRoomError, match=f"line 3: '{re.escape(cell)}' is a spreadsheet's error"):
        puzzles("p.csv", f"question,answer\n# of legs on 2 cats?,8\n{cell},4")


def test_a_story_that_the_question_repeats_is_told_once():
    assert puzzles("p.csv", "Body,Question,Answer\nTwo eggs.,Two  eggs. How many?,2\n1,12 + 3,115") == [
        ("1 12 + 3", 115),
        ("Two eggs. How many?", 2),
    ]


@pytest.mark.parametrize("value", [None, True, "", 1.5, ["paper"], pd.DataFrame({"run": ["a"]}), "x" * 300])
def test_a_value_that_is_no_name(value):
    with pytest.raises(er.EscapeRoomError, match="does not name a study"):
        files.find(value)


@pytest.mark.parametrize("value", ["“p.csv”", "p.csv", r'"C:\Users\p.csv"'])
def test_a_study_file_that_is_not_toml_names_the_line_and_the_usual_causes(value):
    Path("s.toml").write_text(f'models = "sim:truster"\npuzzles = {value}', encoding="utf-8")
    with pytest.raises(er.EscapeRoomError, match=r"line 2, .*straight quotes, and a path is written with /"):
        er.load_study("s.toml")


def test_a_year_is_a_name():
    study = er.Study(name="2026", models="sim:truster", conditions="anchor", anchor_games=1)
    er.run(study)
    assert files.find(2026) == study
