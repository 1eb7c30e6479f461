import tomllib
from pathlib import Path

import compare
import pytest
from helpers import REPOSITORY

import escape_room as er
from escape_room.tools.analysis.effects import EFFECTS


@pytest.mark.parametrize(
    ("effect", "model", "sign"),
    [
        ("formation", "gpt-5.1", -1),
        ("formation", "sim:gemini-2.5-flash", 0),
        ("formation", "gpt-5.1 (mine)", -1),
        ("formation", "gpt-5.1 [cost=2]", None),
        ("breakage", "gpt-5.1 [cost=2, memory=full] (mine)", None),
        ("formation", "gpt-5.1 + gpt-5.1 + claude-opus-4-6", None),
        ("breakage", "a-new-model", 1),
        ("bystanders", "a-new-model", None),
    ],
)
def test_a_claim_follows_a_model_into_another_study_but_not_into_another_design(effect, model, sign):
    assert er.paper.claimed_sign(effect, model) == sign


def test_every_claim_is_on_a_standard_effect_and_our_own_have_none():
    claims = tomllib.loads(Path(er.paper.__file__).with_name("reported.toml").read_text())["claims"]
    claimed = {name for name in EFFECTS if er.paper.claimed_sign(name, "gpt-5.1") is not None}
    assert claimed == set(claims) and len(claimed) == 18
    assert not claimed & {"residue", "reaction", "calibration"}


def test_reported_values_say_so():
    for table in (er.paper.deltas(), er.paper.drivers()):
        assert len(table) == 6 and set(table.source) == {"reported"} and table.notna().all(axis=None)


def test_the_comparison_in_the_docs_is_what_the_logs_give(published):
    assert compare.page(published) == (REPOSITORY / "docs" / "paper-comparison.md").read_text(
        encoding="utf-8"
    )
