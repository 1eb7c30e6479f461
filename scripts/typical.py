"""Rebuild the estimates' starting figures from the imported logs: each model's means per seat and game."""

import json
from collections import defaultdict
from statistics import fmean

from escape_room.records import Game, Move
from escape_room.tools.money.forecast import FIGURES, situation
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.study.description import PUBLISHED

CREDIT = "Means over the runs that Yujiao Chen recorded for Trust Between AI Agents (2026), MIT licence."
SEATS = 3


def moves(games: list[Game]) -> list[Move]:
    return [move for game in games for played in game.rounds for move in played.moves.values()]


def means(games: list[Game]) -> dict[str, float]:
    made = moves(games)
    return {
        "decisions": round(len(made) / SEATS / len(games), 2),
        "checks": round(sum(move.solved is not None for move in made) / SEATS / len(games), 2),
    }


def figures(situations: dict[str, list[Game]]) -> dict[str, object]:
    replies = [move.reply for games in situations.values() for move in moves(games) if move.reply]
    return {
        "reply_chars": round(fmean(map(len, replies))),
        "situations": {name: means(games) for name, games in sorted(situations.items())},
    }


def main() -> None:
    played: dict[str, dict[str, list[Game]]] = defaultdict(lambda: defaultdict(list))
    for journal in RunFolder(workspace.raw(PUBLISHED)).journals():
        assert journal.header
        for game in journal.played():
            name = situation(journal.header.design["wrong"], first=game.number == 1)
            played[journal.header.team][name].append(game)
    if not played:
        raise SystemExit("The published logs are not imported yet. Get them with: make published-logs")
    models = {model: figures(situations) for model, situations in sorted(played.items())}
    workspace.write(FIGURES, json.dumps({"credit": CREDIT, "models": models}, indent=1) + "\n")


if __name__ == "__main__":
    main()
