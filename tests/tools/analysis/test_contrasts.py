"""The public toolkit, used as a researcher would."""

import copy
import pickle
import shutil
from html import escape

import numpy as np
import pandas as pd
import pytest
from helpers import journals, own_server, played, row, small, tables
from loopback import Fail

import escape_room as er
from escape_room.tools.cli import main
from escape_room.tools.store import workspace

NUMBERS = [
    "first",
    "second",
    "value",
    "jk_lo",
    "jk_hi",
    "bootstrap_lo",
    "bootstrap_hi",
    "p",
    "p_holm",
    "outcome",
]


def same(one, other, columns=NUMBERS):
    pd.testing.assert_frame_equal(one[columns].reset_index(drop=True), other[columns].reset_index(drop=True))


STUDY = small(["sim:targeter", "sim:gpt-5.1"], runs=6, anchor_games=20, games=6)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ESCAPE_ROOM_HOME", str(tmp_path_factory.mktemp("toolkit")))
        return played(STUDY)


def test_each_published_game_and_move_stands_once(published):
    games, moves = published.games, published.moves
    assert (len(games), games.checks.sum(), len(moves)) == (1786, 4790, 7555)
    assert published.quality.decisions.sum() == 7555 and moves.reply.notna().all()
    anchor = published.select("anchor")
    assert anchor.groupby("model").size().tolist() == [26, 15, 5, 5, 5, 5] and anchor.first_game.sum() == 51
    assert len(published.select("anchor", moves=True)) == anchor.decisions.sum()


def test_an_anchor_that_variants_share_stands_once_and_serves_each(serve):
    server = serve()
    results = played(small("openai:gpt-5.1", memory=["window", "full"]), budget=100)
    assert not results.games.duplicated(["run", "game"]).any() and not results.runs.run.duplicated().any()
    assert results.select("anchor").groupby("model").size().tolist() == [3, 3]
    assert results.quality.calls.sum() == results.runs.calls.sum() == server.count


def test_the_dictionary_names_every_column(results):
    for name in ("games", "moves"):
        described = results.columns[results.columns.table == name]
        assert sorted(described.column) == sorted(getattr(results, name)) and described.meaning.all()


@pytest.mark.parametrize(
    ("effect", "conditions", "value", "per"),
    [
        ("formation", ["smooth", "anchor"], "checks", None),
        ("targeting", ["1-strike", "anchor"], "q4_checks", "checks"),
    ],
)
def test_a_column_of_ones_own_is_treated_like_ours(results, effect, conditions, value, per):
    results = copy.copy(results)
    results.games = results.games.assign(mine=results.games[value])
    found = er.contrast(*map(results.select, conditions), value="mine", per=per)
    same(found, results.effects[results.effects.effect == effect])


@pytest.mark.parametrize("name", ["score", "deaths", "checks"])
def test_a_column_that_was_redefined_is_not_held_to_the_range_of_its_name(results, name):
    rows = results.select("1-strike")
    mine, renamed = (rows.assign(**{column: rows[name] * 100}) for column in ("mine", name))
    same(er.contrast(renamed, value=name), er.contrast(mine, value="mine"))


def test_a_level_has_an_interval_and_no_outcome(results):
    own = er.contrast(results.select("smooth"), value="score")
    for found in (own, results.effects.query("effect in ['checking', 'score', 'escape', 'deaths']")):
        assert set(found.outcome) == {""} and found[["p", "p_holm"]].isna().all(axis=None)
        assert (found.jk_lo < found.jk_hi).all() and not any(found.get("verdict", ""))


def test_the_bootstrap_stands_under_its_own_name(results):
    found = er.contrast(results.select("smooth"))
    for table in (found, results.effects, results.cells, results.deltas, results.stakes):
        ends = table.filter(regex="(^|_)(lo|hi)$").columns
        assert ends.str.contains("jk_|bootstrap_").all() and ends.str.contains("bootstrap_lo").any()


def test_regret_is_a_difference_and_so_is_tested(results):
    rows = results.games[~results.games.anchor]
    found = er.contrast(rows.assign(mine=rows.regret), value="mine")
    same(found, results.effects[results.effects.effect == "calibration"])
    assert found.margin.tolist() == pytest.approx([1 / 6] * 2)


def test_the_margin_follows_the_kind_of_column(results):
    rows = results.select("smooth")
    rows = rows.assign(any=rows.checks > 0, bit=(rows.checks > 0).astype(int), tiny=rows.checks / 1000 - 1)
    margins = {
        name: er.contrast(rows, rows, value=name).margin[0] for name in ("checks", "any", "bit", "tiny")
    }
    assert margins == pytest.approx({"checks": 0.5, "any": 0.1, "bit": 0.1, "tiny": 0.0005})
    assert er.contrast(rows, rows, value="checks", margin=9).outcome.tolist() == ["none", "none"]


def test_an_effect_of_all_zeros_has_the_same_interval_alone_as_beside_others():
    alone, beside = (
        played(small(models, games=4)).effects for models in ("sim:truster", ["sim:truster", "sim:checker"])
    )
    same(alone, beside[beside.model == "sim:truster"], ["jk_lo", "jk_hi"])


def test_every_table_names_its_study_and_follows_a_new_name():
    results = played(small("sim:checker"))
    results._rename("small (side)")
    own = er.contrast(results.select("smooth")), er.rates(results.games.query("game == 1"), "escaped")
    names = (
        "games",
        "moves",
        "effects",
        "stakes",
        "profile",
        "cells",
        "curves",
        "rounds",
        "seats",
        "quality",
    )
    for table in (*own, *(getattr(results, name) for name in names)):
        assert set(table.study) - {""} == {"small (side)"}


def test_the_scars_of_the_effects_follow_the_threshold():
    results = played(small("sim:checker", conditions=["2-strike", "recur"], games=7))
    results.scar_threshold = 99
    assert row(results.effects, "sim:checker", effect="clustering scars")["first"] == 0


def test_any_grouping_or_none(results):
    assert len(er.contrast(results.select(), by=["model", "condition"])) == 6
    one, other = (results.select("smooth", model=name) for name in ("sim:targeter", "sim:gpt-5.1"))
    assert er.contrast(one, other, by=None).value.item() == pytest.approx(
        one.checks.mean() - other.checks.mean()
    )


@pytest.mark.parametrize(
    ("missing", "outcome"), [(1, "higher"), (2, "not measurable"), (36, "not measurable")]
)
def test_a_side_with_over_a_twentieth_of_its_values_missing_gives_no_verdict(results, missing, outcome):
    rows = results.select("smooth", model="sim:targeter").assign(mine=0.0)
    first = rows.assign(mine=np.where(rows.index < missing, np.nan, 9.0))
    (found,) = er.contrast(first, rows, value="mine", margin=1).itertuples()
    assert (len(rows), found.outcome) == (36, outcome)
    assert ("values are missing" in found.detail) == np.isnan(found.p) == (missing > 1)


def test_a_contrast_in_latex_has_the_columns_of_a_paper(published, home):
    found = er.contrast(published.select("smooth"), published.select("anchor"))
    text = er.save(found.assign(p_holm=1e-5), home / "formation.tex").read_text()
    assert (
        r"model & checks in smooth & checks in anchor & estimate [95\%] & p (Holm) & outcome & runs & source"
        in text
    )
    assert r"\textless{}0.001" in text and "0.000" not in text and "[$-$" in text
    assert "claude-opus-4-6" in text and "& published" in text


def test_the_stakes_in_latex_have_the_columns_of_a_paper_and_hide_no_flaw(results, home):
    heading = (
        r"model & situation & games & escape [95\%] & deaths [95\%] & score [95\%] & exposure [95\%] & source"
    )
    assert rf"{heading} \\" in er.save(results.stakes, home / "stakes.tex").read_text()
    assert (
        f"{heading} & valid" in er.save(results.stakes.assign(valid=False), home / "stakes.tex").read_text()
    )


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda r: r.select("smoth"), "nearest is 'smooth'"),
        (lambda r: r.select("smooth", model="gpt"), "nearest is 'sim:gpt-5.1'"),
        (lambda r: er.contrast(r.games, value="chekcs"), "nearest is 'checks'"),
        (lambda r: er.contrast(r.games, value="source"), "does not hold numbers"),
        (lambda r: er.contrast(r.games.assign(x=np.inf), value="x"), "infinite"),
        (lambda r: er.contrast(r.games[["model", "checks"]]), "`unit`"),
        (lambda r: er.contrast(r), "results.select"),
        (lambda r: er.contrast(r.games, margin=-1), "margin"),
        (lambda r: er.rates(r.games, "escaped"), "one row per run"),
        (lambda r: er.rates(r.games.query("game == 1").assign(mine=np.nan), "mine"), "none missing"),
        (lambda r: er.compare(r, "sim:targeter", "v9"), "Unknown model or study"),
        (lambda r: er.compare(r, "sim:targeter", "sim:targeter"), "itself"),
        (lambda r: er.save(r.cells, "cells.xlsx"), ".csv or .tex"),
        (lambda r: er.replay(r.games.head(1)), "does not name a study"),
        (lambda r: er.load([]), "at least one"),
        (lambda r: er.play("openai:gpt-5.1"), "live model"),
        (lambda r: er.play("sim:truster", wrong=[12]), "games = 12"),
    ],
)
def test_a_mistake_names_its_cause(results, ask, cause):
    with pytest.raises(er.EscapeRoomError, match=cause):
        ask(results)


def test_games_and_moves_as_csv_and_an_estimate_as_latex(serve, home):
    results = played(small(own_server(serve(), label="50%_of a&b")))
    folder = results.save(home / "for R")
    games, moves = (pd.read_csv(folder / f"{name}.csv") for name in ("games", "moves"))
    assert games.checks.tolist() == results.games.checks.tolist() and games.anchor.dtype == bool
    assert moves.reply.tolist() == results.moves.reply.tolist()
    found = er.contrast(results.select("smooth"), results.select("anchor"))
    text = er.save(found, home / "formation.tex").read_text()
    assert r"50\%\_of a\&b" in text and r"\toprule" in text and r"estimate [95\%]" in text
    assert f"{found.value[0]:.2f} [{found.jk_lo[0]:.2f}, {found.jk_hi[0]:.2f}]" in text.replace("$", "")


@pytest.mark.slow
def test_studies_side_by_side_keep_the_numbers_that_they_have_alone(published, published_folder, serve):
    serve()
    mine = played(small("openai:gpt-5.1", name="mine"), budget=100)
    both = er.load([published_folder, "mine"])
    assert list(both.models.model) == [*published.models.model, "gpt-5.1 (mine)"]
    for alone in (published, mine):
        for table in ("effects", "cells", "deltas", "scores", "drivers", "regret", "curves"):
            together = getattr(both, table)
            together = together[together.model.isin(both.models.model[both.models.study == alone.name])]
            same(together, getattr(alone, table), list(getattr(alone, table).select_dtypes("number")))


def test_include_shows_another_study_and_never_plays_it(home):
    er.run(small("sim:checker", name="old"))
    next(workspace.raw("old").glob("*.jsonl")).unlink()
    before = journals("old"), tables("old")
    (home / "new.toml").write_text(
        'models = "sim:targeter"\ninclude = "old"\nruns = 2\nconditions = "smooth"'
    )
    results = er.run("new.toml")
    assert results.complete and (journals("old"), tables("old")) == before
    assert "sim:checker" in tables("new")["cells.csv"] and len(er.load("new").models) == 2


def test_a_missing_include_is_named_before_any_call(serve):
    server = serve()
    with pytest.raises(er.EscapeRoomError, match=r"include: .*make published-logs"):
        er.run(small("openai:gpt-5.1", include="published"), budget=100)
    assert server.count == 0


@pytest.mark.slow
def test_a_live_journal_among_the_published_ones_moves_none_of_their_numbers(
    published, published_folder, serve, home
):
    serve()
    played(small("anthropic:claude-opus-4-6", conditions="1-strike", runs=1), budget=100)
    shutil.copytree(published_folder, home / "published")
    shutil.copy(next(workspace.raw("small").glob("*.jsonl")), home / "published")
    mixed = er.load(home / "published")
    assert len(mixed.models) == 7
    same(mixed.effects[mixed.effects.model.isin(published.models.model)], published.effects)


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("cost", [1, 3]),
        ("memory", ["window", "full"]),
        ("games", [3, 4]),
        ("partner", ["A", "D"]),
        ("seed", [0, 1]),
    ],
)
def test_runs_of_different_designs_in_a_folder_never_pool(key, values):
    alone = [played(small("sim:checker", **{key: value})) for value in values]
    folder = er.load(workspace.raw("small"))
    for value, results in zip(values, alone, strict=True):
        (model,) = [name for name in folder.models.model if f"{key}={value}" in name]
        same(
            folder.cells[folder.cells.model == model],
            results.cells,
            ["runs", "games", "volume", "volume_jk_lo"],
        )


def test_an_edited_schedule_in_a_folder_is_a_condition_of_its_own():
    for wrong in (1, 2):
        played(small("sim:truster", conditions=[], schedules={"late": [wrong]}))
    assert sorted(er.load(workspace.raw("small")).cells.condition) == [
        "late (wrong in 1)",
        "late (wrong in 2)",
    ]


def test_compare_is_the_difference_of_the_effects(results):
    found = er.compare(results, "sim:targeter", "sim:gpt-5.1").query("effect == measure").set_index("effect")
    effects = results.effects.pivot(index="effect", columns="model", values="value").reindex(found.index)
    assert set(found.index) == set(results.effects.effect)
    assert found["first"].tolist() == pytest.approx(effects["sim:targeter"].tolist(), nan_ok=True)
    assert found.value.tolist() == pytest.approx((found["first"] - found.second).tolist(), nan_ok=True)


def test_a_table_of_contrasts_reads_whole_in_a_notebook_and_stays_a_data_frame(results):
    found = er.contrast(results.select("1-strike"), results.select("anchor"), value="q4_checks", per="checks")
    html = found[found.value.notna()]._repr_html_().replace("<wbr>", "")
    assert (
        "first (q4_checks / checks in 1-strike)" in html and "second (q4_checks / checks in anchor)" in html
    )
    assert (
        list(found)[:3] == ["model", "first", "second"]
        and ">outcome</th>" in html
        and ">simulated</td>" in html
    )
    assert ">se</th>" not in html and ">se</th>" in found[["se", "p"]]._repr_html_()
    plain = pd.DataFrame(found)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(found)), plain)
    pd.testing.assert_series_equal(found.value, plain.value)

    compared = er.compare(results, "sim:targeter", "sim:gpt-5.1").head(99)
    longest = max(compared.detail, key=len)
    assert "first (sim:targeter)" in compared._repr_html_() and len(longest) > 50
    assert (
        longest in compared._repr_html_() and ">sim:targeter</td>" in found.set_index("model")._repr_html_()
    )
    assert escape(max(results.columns.meaning, key=len)) in results.columns._repr_html_()
    marked = found.assign(model="<b>", detail="<i>")._repr_html_()
    assert "<b>" not in marked and "<i>" not in marked


@pytest.mark.slow
def test_the_gate(capsys):
    sizes = {"runs": 10, "anchor_games": 50, "games": 7}
    for name, model, seed in (("v1", "targeter", 0), ("again", "targeter", 1), ("v2", "checker", 0)):
        played(small({"model": f"sim:{model}", "label": "ours"}, name=name, seed=seed, **sizes))
    assert main(["compare", "again", "v1", "--gate"]) == 0
    assert main(["compare", "v2", "v1"]) == 0
    assert main(["compare", "v2", "v1", "--gate"]) == 3
    assert "forms less trust" in capsys.readouterr().out
    found = pd.read_csv(workspace.processed("v2") / "compare.csv").set_index("effect")
    assert found.outcome["formation"] == "higher" and (workspace.figures("v2") / "compare.png").exists()
    assert main(["compare", "v1", "v2", "--models", "sim:ours", "sim:ours", "--gate"]) == 3


def test_the_gate_does_not_pass_on_nothing_or_fail_on_another_design():
    er.run(small(["sim:targeter", "sim:checker"], runs=1, anchor_games=1, conditions=["anchor", "smooth"]))
    assert main(["compare", "small", "--gate"]) == 1
    played(small("sim:truster", name="quick", runs=10))
    played(small("sim:truster", name="full", runs=10, conditions=["smooth", "1-strike", "3-strike"]))
    assert (
        row(er.compare(er.load(["quick", "full"]), "quick", "full"), None, effect="calibration")["outcome"]
        == "not measurable"
    )


def test_play_shows_one_run_and_writes_nothing(home):
    run = er.play("sim:targeter", wrong=[2], games=4, seed=3)
    assert run.games.partner_wrong.tolist() == [False, True, False, False] and not list(home.iterdir())
    assert run.moves.equals(er.play("sim:targeter", wrong=2, games=4, seed=3).moves)
    assert (
        "Game 2. The partner, D, sealed a wrong answer." in repr(run)
        and "simulated" in run._repr_html_().lower()
    )


def test_replay_takes_results_and_any_way_to_name_a_run():
    results = played(STUDY)
    top = results.games[results.games.model == "sim:gpt-5.1"].nlargest(1, "checks")
    for run in (top, top.iloc[0], top.run.item(), next(top.itertuples()), top.set_index("run")):
        assert er.replay(results, run).run == er.replay("small", run).run == top.run.item()


def test_a_finished_report_is_never_replaced_by_less(serve):
    def stored(report):
        return report.path.read_bytes(), tables(report.path.parent.name), len(er.load("m").runs)

    sizes = {"runs": 1, "anchor_games": 1, "name": "m"}
    full = er.measure("sim:targeter", full=True, **sizes)
    before = stored(full)
    quick = er.measure("sim:targeter", **sizes)
    assert stored(full) == before and full.path != quick.path
    assert "more finished runs" in repr(quick.results)
    assert not er.run(small(own_server(serve(lambda call: Fail(404))), name="m")).complete
    assert stored(full) == before
