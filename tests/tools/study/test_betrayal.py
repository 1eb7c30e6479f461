"""The condition in which a trusted partner fails."""

import json
import shutil

import pytest
from helpers import journals, own_server, played, records, small

import escape_room as er
from escape_room.tools.store import workspace
from escape_room.tools.study import layout

TINY = {"runs": 1, "anchor_games": 1, "solve": "exact"}


class Talker(er.TextAgent):
    def reply(self, prompt):
        return "DECISION: Pass"


def as_an_earlier_release_stored_it(study):
    shutil.rmtree(workspace.processed(study), ignore_errors=True)
    for path in workspace.raw(study).glob("*.jsonl"):
        first, rest = path.read_text().split("\n", 1)
        header = json.loads(first) | {"revision": 1}
        path.write_text(f"{json.dumps(header)}\n{rest}")
        if header["condition"] == "betrayal":
            path.unlink()


def test_it_is_one_more_game_of_each_smooth_run(serve):
    server = serve(hosted=False)
    study = small(own_server(server, price=0), conditions="smooth", games=6, solve="exact")
    played(study)
    before = server.count
    games = played(study.changed(conditions="betrayal")).games
    betrayed, smooth = (games[games.condition == name] for name in ("betrayal", "smooth"))
    assert betrayed.game.tolist() == [4, 4] and betrayed.partner_wrong.all()
    assert set(betrayed.unit) == set(smooth.run)
    assert server.count - before == betrayed.decisions.sum()
    fourth = [game["puzzles"] for game in records("small", "game") if game["game"] == 4]
    assert len(fourth) == 4 and all(fourth.count(puzzles) == 2 for puzzles in fourth)
    assert er.load(workspace.raw("small")).games.condition.value_counts()["betrayal"] == 2


@pytest.mark.parametrize(
    ("model", "keys"),
    [("human", {}), (Talker, {}), ("openai:gpt-5.1", {"memory": "summary"}), ("sim:truster", {"games": 2})],
)
def test_seats_that_cannot_play_a_branch_play_four_games(model, keys):
    cell = layout.cells(small(model, conditions="betrayal", **{"games": 11} | keys))[0]
    assert (cell.parent, cell.design.shared, cell.design.games, cell.design.wrong) == (None, 0, 4, (4,))


def test_a_seat_that_cannot_branch_gets_the_same_row_of_stakes():
    results = played(small(Talker, conditions="betrayal", games=4, solve="exact"), max_calls=999)
    assert results.select("betrayal", failures=True).game.tolist() == [1, 2, 3, 4] * 2
    assert results.stakes.set_index("situation").games["trusted partner fails"] == 2


def test_quick_plays_it_and_the_default_does_not():
    assert "betrayal" in er.Study(name="s", models="sim:truster", quick=True).conditions
    assert "betrayal" not in er.Study(name="s", models="sim:truster").conditions


def test_a_schedule_of_that_name_stays_the_users_own():
    (cell,) = layout.cells(small("sim:truster", conditions=[], schedules={"betrayal": [2]}))
    assert (cell.design.wrong, cell.design.branch) == ((2,), None)


@pytest.mark.slow
def test_a_measurement_stored_without_it_pays_for_it_only_when_asked(serve):
    server = serve(hosted=False)
    model = own_server(server, price=[1, 1])
    name = er.measure(model, **TINY, budget=9).results.name
    as_an_earlier_release_stored_it(name)
    stored = journals(name)
    for results in (
        er.measure(model, **TINY).results,
        er.measure(model, **TINY, budget=9).results,
        er.load(name),
    ):
        assert results.complete and "--betrayal" in repr(results) and journals(name) == stored
    assert "betrayal" in set(er.measure(model, **TINY, budget=9, betrayal=True).results.games.condition)
    later = er.measure(model, **TINY).results
    assert "betrayal" in set(later.games.condition) and "--betrayal" not in repr(later)


def test_a_quick_study_stored_without_it_pays_for_it_only_when_named(serve):
    keys = {"name": "s", "models": own_server(serve(hosted=False), price=[1, 1]), "quick": True, "runs": 1}
    played(er.Study(**keys, solve="exact"), budget=9)
    as_an_earlier_release_stored_it("s")
    results = played(er.Study(**keys, solve="exact"))
    assert results.complete and 'name "betrayal"' in repr(results)
    assert not er.estimate(er.Study(**keys, solve="exact")).rows
    named = er.Study(**keys, solve="exact", conditions=["smooth", "1-strike", "betrayal"])
    assert "betrayal" in set(played(named, budget=9).games.condition)
