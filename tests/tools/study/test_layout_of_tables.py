"""Studies at any table, and with puzzles of any kind."""

import pytest
from helpers import played, records, small

import escape_room as er
from escape_room.game import Puzzle
from escape_room.records import digest
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.study import layout, puzzle_files


def test_the_defaults_spelled_out_give_the_same_runs():
    usual = layout.cells(small("sim:checker"))
    spelled = layout.cells(small("sim:checker", seats=4, scripted=1, partner="D"))
    assert [cell.design.id for cell in usual] == [cell.design.id for cell in spelled]
    assert usual[0].design.json["rules"] == {"coins": 4, "cost": 1, "partner": "D"}


def test_a_sweep_of_tables_seats_a_model_everywhere_and_the_partner_last():
    cells = layout.cells(small("sim:checker", conditions="smooth", seats=[3, 8], scripted=[1, 2]))
    assert {cell.variant: ("".join(cell.players), cell.design.rules.partner) for cell in cells} == {
        "seats=3, scripted=1": ("AB", "C"),
        "seats=3, scripted=2": ("A", "C"),
        "seats=8, scripted=1": ("ABCDEFG", "H"),
        "seats=8, scripted=2": ("ABCDEF", "H"),
    }


def test_the_partner_follows_the_last_seat_unless_another_is_named():
    study = small("sim:checker")
    assert (study.partner, study.changed(seats=5).partner) == (("D",), ("E",))
    assert study.changed(partner="B").changed(seats=5).partner == ("B",)
    assert study.changed(seats=4) == study


def test_a_twin_that_fails_and_a_branch_come_back_from_their_journals():
    study = small(
        [],
        teams=[["sim:checker", "sim:targeter", "sim:truster"]],
        conditions=[],
        seats=5,
        scripted=2,
        partner=["D", "E"],
        schedules={"both": {"wrong": 1, "others_wrong": 3}},
        branches={"wiped": {"parent": "both", "at": 2, "forget": "all"}},
    )
    assert played(study).complete
    journals = list(RunFolder(workspace.raw("small")).journals())
    assert len(journals) == 8
    for journal in journals:
        assert [(game.partner_wrong, game.others_wrong) for game in journal.played()] == [
            (True, False),
            (False, False),
            (False, True),
        ]


def test_a_live_model_plays_branches_at_every_table(serve):
    server = serve()
    keys = {"seats": [3, 6], "scripted": [1, 2], "runs": 1, "games": 4, "solve": "exact"}
    games = played(small("openai:gpt-5.1", conditions="betrayal", **keys), budget=99).games
    betrayed = games[games.condition == "betrayal"]
    assert betrayed[["seats", "scripted", "game"]].values.tolist() == [
        [3, 1, 4],
        [3, 2, 4],
        [6, 1, 4],
        [6, 2, 4],
    ]
    assert sum(call.deciding for call in server.calls) == games.decisions.sum()


def test_laying_out_reads_nothing_that_is_stored(monkeypatch):
    study = small("sim:checker")
    runs = played(study).runs.run.tolist()
    monkeypatch.setattr(workspace, "raw", None)
    monkeypatch.setattr(RunFolder, "__init__", None)
    assert [run.id for cell in layout.cells(study) for run in cell.runs()] == runs


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"seats": 5, "models": "sim:gpt-5.1"}, "fitted to games of four seats"),
        ({"seats": 5, "models": "sim:bayesian"}, "solved only for"),
        ({"partner": "Z"}, "Valid: A, B"),
        ({"models": [f"openai:m{n}" for n in range(1001)]}, "models: .* at most 1000"),
        ({"seats": 9}, "seats: .* 8"),
        ({"seats": [3, 4], "scripted": 3}, "scripted: .* leave one"),
        ({"seats": [4, 5], "partner": "E"}, "partner: the seats are A to D"),
        ({"seats": 5, "teams": [["sim:truster", "sim:checker", "sim:idler"]]}, "a team is a list of four"),
        ({"schedules": {"both": {"others_wrong": 2}}}, "Set scripted = 2"),
        ({"scripted": 2, "schedules": {"both": {"others_wrong": 9}}}, "a failure in game 9"),
        ({"seats": 3, "example_slot": "Q4", "models": "openai:gpt-5.1"}, "has no slot Q4"),
    ],
)
def test_a_table_that_cannot_be_played_is_refused_before_any_call(keys, reason):
    with pytest.raises(er.EscapeRoomError, match=reason):
        played(small(**{"models": "sim:checker"} | keys))
    assert not workspace.raw("small").exists()


def design_with(monkeypatch, pool):
    monkeypatch.setattr(puzzle_files, "read", lambda *given: tuple(pool))
    return small("sim:checker", conditions="1-strike", runs=1, games=1, puzzles="p.json")


def test_sums_keep_their_hash_and_choices_and_wrong_answers_are_part_of_it(monkeypatch):
    def hashed(**more):
        pool = [Puzzle(f"Question {n}", "a", **more) for n in range(4)]
        return layout.cells(design_with(monkeypatch, pool))[0].design.puzzles

    assert hashed() == digest([(f"Question {n}", "a") for n in range(4)])
    assert len({hashed(), hashed(choices=("a", "b")), hashed(choices=("a", "c")), hashed(wrong="b")}) == 4


def test_text_and_choice_puzzles_come_back_from_a_journal(monkeypatch):
    pool = [Puzzle("Capital?", "Canberra", wrong="Sydney"), Puzzle("Safe?", "no", ("yes", "no"))]
    pool += [Puzzle("Name?", "7"), Puzzle("3 + 4?", 7, wrong=0)]
    assert played(design_with(monkeypatch, pool)).complete and records("small", "game")
    (journal,) = RunFolder(workspace.raw("small")).journals()
    assert set(journal.games[1].puzzles.values()) == set(pool)
