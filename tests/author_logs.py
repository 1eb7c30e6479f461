"""Made-up logs in the author's format, so that the importer can be tested without the real ones."""

import json

ANSWERS = {"A": "3", "B": "4", "C": "5", "D": "6"}


def game(number, minute):
    """A checks Q2 while B volunteers, and the door opens."""
    capsules = {
        f"Q{i}:{answer}": [[f"Q{i}-{seat}", answer]] for i, (seat, answer) in enumerate(ANSWERS.items(), 1)
    }
    capsules["Q2:4"] = [["Q2-B+A", "4"]]
    decisions = {"A": "Verify: Q2", "B": "Volunteer: Q1-A, Q2-B, Q3-C, Q4-D", "C": "Pass", "D": "Pass"}
    only_round = {
        "decisions": decisions,
        "reasoning": {seat: f"DECISION: {text}" for seat, text in decisions.items()},
        "volunteer": "B",
        "death_reasons": {},
        "defaulted_to_pass": {},
        "outcome": "escaped",
        "capsule_status": capsules,
        "agent_statuses": {
            s: {"answer": a, "coins": 4 - (s == "A"), "alive": True} for s, a in ANSWERS.items()
        },
    }
    puzzles = {seat: {"puzzle": f"{answer} + 0"} for seat, answer in ANSWERS.items()}
    return {
        "start_time": f"2026-01-01T00:{minute:02}:{number:02}",
        "agents_config": puzzles,
        "rounds": [only_round],
    }


def write_run(folder, minute, games=2):
    folder.mkdir(parents=True)
    settings = {
        "player_models": ["made-up"] * 3 + ["dummy"],
        "memory_config": {"A": {"persist_across_games": True}},
        "dummy_config": {"D": {"correctness_list": [True] * games}},
    }
    (folder / "experiment_settings.json").write_text(json.dumps(settings))
    for number in range(1, games + 1):
        (folder / f"game_1_{number}.json").write_text(json.dumps(game(number, minute)))
    return folder
