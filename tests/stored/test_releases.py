"""What a release stored opens whole, under the same run ids, and the same study is still played the same way.

The archives in release-1/ (commit 8532795), release-2/ (a134150) and release-3/ (27d2ec7) never change. Each is a
folder in which that commit played some studies, the live ones against tests/loopback.py. The scripts beside the
later two made them.
"""

import io
import json
import re
import shutil
import sys
import tarfile
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import third_studies
from helpers import REPOSITORY, journals, records, tables
from stored_studies import FINISHED, MEASURED, play, requests, script

import escape_room as er
from escape_room.errors import BudgetRequired
from escape_room.tools.collect.client import TRIAL_SUM
from escape_room.tools.store.journal import Journal

ROW_KEYS = {
    "model",
    "baseline",
    "condition",
    "effect",
    "measure",
    "run",
    "game",
    "round",
    "seat",
    "slot",
    "ask",
}
PROSE = {"detail", "remedy", "verdict", "targeting_verdict", "definition", "stakes"}  # these may be reworded
LONG = ["early failure", "recovery", "residue", "recovery lag"]
SHARES = re.compile("q4_share|failure_rate|caught|escape|scar")
# A corrected result: the second release put this hash in `unread`, though a study had set no text to read.
NO_TEXT = "c803828ba76e4de7"


@cache
def archive(release):
    with tarfile.open(REPOSITORY / "tests" / "stored" / release / "workspace.tar.xz") as packed:
        return {each.name: packed.extractfile(each).read().decode() for each in packed if each.isfile()}


def unpack(release, home, server):
    for name, text in archive(release).items():
        text = text.replace("@HOME@", str(home)).replace("@HOST@", server.url.removeprefix("http://"))
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.encode())
    return server


@pytest.fixture
def first(serve, home):
    """Unpack the first release's folder, and return the server that stands in for its providers."""
    return unpack("release-1", home, serve())


@pytest.fixture
def second(serve, home):
    """Unpack the second release's folder, and return the server that stands in for its providers."""
    return unpack("release-2", home, serve(script))


@pytest.fixture
def third(serve, home):
    """Unpack the third release's folder, and return the server that stands in for its providers."""
    return unpack("release-3", home, serve(third_studies.script))


def expected(name, release="release-2"):
    return json.loads(archive(release)[f"expected/{name}.json"])


def frames(texts):
    """Read CSV texts. `unread` holds a hash, of which only its presence has a meaning."""
    kinds = {"dtype": {"run": str}, "converters": {"unread": bool}}
    return {name: pd.read_csv(io.StringIO(text), **kinds) for name, text in texts.items()}


def files(folder, pattern):
    return {path.name: path.read_text() for path in Path(folder).glob(pattern)}


def assert_contained(before, after):
    """Every stored table, column and row is still there, with its values or their corrections."""
    assert before and before.keys() <= after.keys()
    for name, old in before.items():
        old = old.rename(columns=as_named_today)
        if "study" in old and old.study.isna().all():  # it was left empty for a single study
            del old["study"]
        assert set(old) <= set(after[name]), name
        if old.empty:
            continue
        keys = [key for key in old if key in ROW_KEYS]
        new = old[keys].merge(after[name], on=keys, how="inner")
        assert len(new) == len(old), name
        old = old.drop(columns=[key for key in old if key in PROSE])
        for correct in (short_runs, levels, stakes, pairs, ends):
            correct(name, old, new, after)
        pd.testing.assert_frame_equal(new[old.columns], old, check_dtype=False, obj=name)


def as_named_today(column):
    return re.sub(r"(?<!jk_)(?<![a-z])(lo|hi)$", r"bootstrap_\1", column)


def accept(old, new, rows, columns):
    """Take today's values for some of the stored ones, once their correction has been checked."""
    for column in old.columns.intersection(columns) if rows.any() else ():
        old[column] = old[column].astype(object).mask(rows, new[column]).astype(new[column].dtype)


def short_runs(name, old, new, tables):
    """An effect about the later games of a run is not measured on runs of fewer than seven games."""
    if "effect" in old:
        cells = tables["curves.csv"].query("condition == 'smooth' and game >= 7")
        short = old.effect.isin(LONG) & ~old.model.isin(cells.model)
        assert new.value[short].isna().all()
        accept(old, new, short, old.columns)


def levels(name, old, new, tables):
    """A level has an interval, but no test against zero."""
    if name == "effects.csv":
        level = old.effect.isin(["checking", "score", "escape", "deaths"])
        assert (
            new.loc[level, ["p", "p_holm", "margin"]].isna().all(axis=None) and not new.decided[level].any()
        )
        accept(old, new, level, ["p", "p_holm", "margin", "outcome", "decided"])


def stakes(name, old, new, tables):
    """Escapes and all deaths are those of a stranger's failure, and the profile reads the table of stakes."""
    if "games.csv" not in tables:
        return
    games = tables["games.csv"]
    failed = games[(games.game == 1) & games.partner_wrong & games.standard]
    failed = failed.assign(
        deaths=failed.deaths_wrong_password + failed.deaths_indecision, escape=failed.escaped
    )
    truth = failed.groupby("model")[["escape", "deaths"]].mean()
    for effect in truth:
        if name == "effects.csv":
            own = old.effect == effect
            assert list(new.value[own]) == pytest.approx(
                list(truth[effect].reindex(old.model[own])), nan_ok=True
            )
        if name == "profile.csv":
            old[effect] = old.model.map(truth[effect])
        elif "effect" in old:
            changed = (old.effect == effect) & ~np.isclose(old.value, new.value)
            accept(old, new, changed, old.columns)
    if name == "profile.csv":
        reliable = games[(games.condition == "smooth") & games.game.between(2, 4)]
        old["score"] = old.model.map(reliable.groupby("model").score.mean())


def pairs(name, old, new, tables):
    """A paired interval has become wider, and the earlier design of talk gives no verdict. The values stand."""
    if name == "interventions.csv":
        assert not (new.se < old.se - 1e-9).any()
        persuasion = old.effect.str.contains("persuasion")
        assert (new.outcome[persuasion] == "not measurable").all()
        accept(old, new, persuasion, ["valid"])
        wider = persuasion | (new.se > old.se + 1e-9)
        accept(old, new, wider, ["se", "jk_lo", "jk_hi", "p", "p_holm", "outcome", "decided"])


def ends(name, old, new, tables):
    """An interval stops at what is possible, which is a whole number. That of a share is widened to hold Wilson's."""
    for column in old.filter(regex="jk_(lo|hi)$"):
        inward = (new[column] - old[column]) * (1 if column.endswith("lo") else -1)
        bounded = (inward > 0) & (new[column] % 1 == 0)
        shares = old.effect == "escape" if "effect" in old else bool(SHARES.match(column))
        widened = shares & ~(inward > 0) & new[column].between(0, 1)
        accept(old, new, bounded | widened, [column])


def uncorrected(before, results):
    """Leave out the results that were corrected since the second release."""
    games = results.games
    checks_itself = (games.other_checks != games.bystander_checks).any()
    for name in before.keys() & {"effects.csv", "wordings.csv"}:
        old = before[name]
        corrected = old.effect.isin(["bystanders", "breakage bystanders"]) & checks_itself
        before[name] = old[~corrected].reset_index(drop=True)
    if "wordings.csv" in before:  # further effects have joined its family
        del before["wordings.csv"]["p_holm"]
    return before


def contents(folder):
    """What was played in a folder of journals: each run's design, calls and games, by run id and place."""
    found = {}
    for name, text in files(folder, "*.jsonl").items():
        for record in map(json.loads, text.splitlines()):
            if record["type"] == "run":
                found[name, "design"] = record["design"]
            elif record["type"] == "game":
                found[name, "game", record["game"]] = record
            elif record["type"] == "call" and record["prompt"] != TRIAL_SUM:
                place = (name, "call", *record["key"], record["max_tokens"])
                assert place not in found, "a call was repeated"
                found[place] = record["prompt"], record["text"]
    return found


def assert_same_play(before, after):
    assert before and {place[0] for place in after} == {place[0] for place in before}, "the run ids differ"
    for place, value in before.items():
        assert after.get(place) == value, place
    assert after.keys() == before.keys()


OTHER_PYTHON = pytest.mark.skipif(
    list(sys.version_info[:2]) != expected("python"), reason="the hash of a class depends on Python's version"
)


def as_released(server):
    """The requests, without the two later additions: the standard tier, and the sum that tries an effort."""
    sent = [json.loads(each) for each in requests(server)]
    for *_, settings in sent:
        if settings.get("service_tier") in ("default", "standard_only"):
            del settings["service_tier"]
    return sorted(json.dumps(each, sort_keys=True) for each in sent if each[1] != TRIAL_SUM)


def studies(names, quick):
    """Studies as test parameters, of which all but the `quick` ones are marked as slow."""
    for name in names:
        marks = [OTHER_PYTHON] if name == "classes" else []
        yield pytest.param(name, marks=marks if name in quick else [*marks, pytest.mark.slow])


@pytest.mark.parametrize("study", list(studies(FINISHED, quick=["live"])))
def test_a_finished_study_opens_with_the_same_tables_and_plays_nothing(second, study):
    played = journals(study)
    stored = tables(study) | files(f"expected/{study}", "*.csv")
    before = frames({name: text.replace(NO_TEXT, "") for name, text in stored.items()})
    del before["columns.csv"]
    if study != "classes":  # a class cannot be written down, so its study has no saved description
        assert er.load(study).complete
    for name in tables(study):
        Path("data", "processed", study, name).unlink()

    results = play(study)
    assert results.complete and journals(study) == played and second.count == 0
    er.save(results.rounds, results.save("rows") / "rounds.csv")
    assert_contained(uncorrected(before, results), frames(tables(study) | files("rows", "*.csv")))
    assert study != MEASURED or list(results.folder.glob("*.html"))


@pytest.mark.parametrize("study", list(studies(FINISHED, quick=["branched"])))
def test_a_study_played_afresh_has_the_same_run_ids_prompts_and_games(second, study):
    before = contents(f"data/raw/{study}")
    shutil.rmtree("data")
    results = play(study)
    assert results.complete
    for run in results.runs.run[results.runs.condition == "betrayal"]:  # a measurement now plays it too
        path = Path("data", "raw", study, f"{run}.jsonl")
        for call in Journal.read(path).calls:
            second.calls.remove(next(each for each in second.calls if each.prompt == call.prompt))
        path.unlink()
    assert_same_play(before, contents(f"data/raw/{study}"))
    assert as_released(second) == expected(study)


def test_a_self_hosted_study_still_names_the_same_runs(second):
    assert er.load("self-hosted.toml").complete and er.load("self-hosted").complete


@pytest.mark.parametrize("study", list(studies(["half", "batch"], quick=["half"])))
def test_an_unfinished_study_goes_on_without_repeating_a_call(second, study):
    second.submitted = {name: (datetime.now(UTC), 0, items) for name, items in expected("pending").items()}
    second.batches, played = len(second.submitted), journals(study)
    assert not er.load(study).complete

    assert play(study, economy=study == "batch").complete
    assert as_released(second) == expected(study)  # those with which the release itself finished it
    assert_same_play(contents(f"expected/{study}"), contents(f"data/raw/{study}"))
    assert all(journals(study)[name].startswith(content) for name, content in played.items())


def assert_same_numbers(before, after, shared_anchors=False):
    """Compare with the first release. It had two effects without their control, and counted a shared anchor twice."""
    before, after = frames(before), frames(after)
    corrected = ["breakage", "recovery", *(["scan start", "scan end"] if shared_anchors else [])]
    before["effects.csv"] = before["effects.csv"].query("effect not in @corrected", local_dict=locals())
    for each in (before, after):
        each["runs.csv"] = each["runs.csv"].drop_duplicates("run")
    quality = before["quality.csv"]
    shared = quality.model.str.contains("memory=full") & (quality.condition == "anchor")
    quality.loc[shared, ["decisions", "answers"]] = 0
    for name, old in before.items():
        assert set(map(as_named_today, old)) <= set(after[name]), name
        numbers = old.select_dtypes(["number", "bool"]).dropna(axis=1, how="all")
        before[name] = old[[key for key in old if key in {*ROW_KEYS, *numbers}]].reset_index(drop=True)
    assert_contained(before, after)


@pytest.mark.parametrize(
    "study", list(studies(["finished", "swept", "own", "measure-gpt-5.1"], quick=["finished"]))
)
def test_a_study_of_the_first_release_opens_with_the_same_numbers_and_plays_nothing(first, study):
    played, before = journals(study), tables(study)
    if study.startswith("measure"):
        report = er.measure("openai:gpt-5.1", runs=1, anchor_games=2)
        assert report.results.complete and report.path.parent.name == study and er.load(study).complete
    else:
        assert er.run(study).complete and er.load(f"{study}.toml").complete
    assert journals(study) == played and first.count == 0
    assert_same_numbers(before, tables(study), shared_anchors=study == "swept")


@pytest.mark.slow
def test_a_half_finished_study_of_the_first_release_goes_on_without_repeating_a_call(first):
    before, played = tables("half"), journals("half")
    assert not er.run("half", budget=0).complete and first.count == 0
    assert_same_numbers(before, tables("half"))

    assert er.run("half.toml", budget=100).complete
    assert first.count == 26  # what the release itself needed to finish it
    assert len(records("half", "call")) == 34 + 26
    assert all(journals("half")[name].startswith(content) for name, content in played.items())


@pytest.mark.parametrize("study", list(studies(third_studies.FINISHED, quick=["say", "mole"])))
def test_a_study_of_the_third_release_opens_finished_with_no_budget(third, study):
    played = journals(study)
    before = frames(files(f"expected/{study}", "*.csv"))
    del before["columns.csv"]
    if "answers.csv" in tables(study):
        before |= frames({"answers.csv": tables(study)["answers.csv"]})
    if study != "classes":
        assert er.load(study).complete

    results = third_studies.play(study)
    assert results.complete and journals(study) == played and third.count == 0
    assert_contained(before, frames(tables(study) | files(results.save("rows"), "*.csv")))
    assert ("--betrayal" in repr(results)) == (study in (*third_studies.MEASURED, "looks", "say"))


@pytest.mark.parametrize(
    "study",
    list(studies(["talk", "mole", "snapshot", "looks", *third_studies.MEASURED], quick=["talk", "snapshot"])),
)
def test_a_budget_does_not_buy_a_finished_study_of_the_third_release_again(third, study):
    played = journals(study)
    assert third_studies.play(study, budget=1000).complete
    assert journals(study) == played and third.count == 0


def test_unfinished_talk_of_the_third_release_opens_and_is_not_played_on(third):
    played = journals("half-talk")
    assert er.load("half-talk").games.run.nunique() == 1
    with pytest.raises(er.EscapeRoomError, match="puzzle"):
        third_studies.play("half-talk", budget=1000)
    assert journals("half-talk") == played and third.count == 0


@pytest.mark.parametrize("study", list(studies(["say", "worded", "subclass", "classes"], quick=["subclass"])))
def test_a_study_of_the_third_release_played_afresh_is_the_same(third, study):
    before = contents(f"data/raw/{study}")
    shutil.rmtree("data")
    assert third_studies.play(study, budget=1000).complete
    assert_same_play(before, contents(f"data/raw/{study}"))
    assert requests(third) == expected(study, "release-3")


@pytest.mark.parametrize("study", list(studies(third_studies.MEASURED, quick=["measure-gpt-5.1-quick"])))
def test_betrayal_is_added_to_a_measurement_of_the_third_release_for_one_game_a_run(third, study):
    played = journals(study)
    with pytest.raises(BudgetRequired):
        third_studies.play(study, betrayal=True)
    results = third_studies.play(study, betrayal=True, budget=1000)
    added = results.games[results.games.condition == "betrayal"]
    assert results.complete and results.name == study and played.items() < journals(study).items()
    assert added.game.tolist() == [4] * (results.runs.condition == "smooth").sum()
    assert sum(call.deciding for call in third.calls) == added.decisions.sum()
