"""Rebuild the estimates' starting figures from the imported logs: each model's means per seat and game."""

import json
from collections import defaultdict
from statistics import fmean

from escape_room.records import Game, Move
from escape_room.tools.money.typical import ANY_MODEL, FIGURES, kind
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.study.description import PUBLISHED

CREDIT = "Means over the runs that Yujiao Chen recorded for Trust Between AI Agents (2026), MIT licence."
SEATS = 3


def moves(games: list[Game]) -> list[Move]:
    return [move for game in games for played in game.rounds for move in played.moves.values()]


def figures(kinds: dict[str, list[Game]]) -> dict[str, float]:
    replies = [move.reply for games in kinds.values() for move in moves(games) if move.reply]
    found: dict[str, float] = {"reply_chars": round(fmean(map(len, replies)))}
    for name, games in sorted(kinds.items()):
        made = moves(games)
        found[f"{name}_decisions"] = round(len(made) / SEATS / len(games), 2)
        found[f"{name}_checks"] = round(sum(move.solved is not None for move in made) / SEATS / len(games), 2)
    return found


def main() -> None:
    played: dict[str, dict[str, list[Game]]] = defaultdict(lambda: defaultdict(list))
    for journal in RunFolder(workspace.raw(PUBLISHED)).journals():
        assert journal.header
        for game in journal.played():
            name = kind(game.partner_wrong, remembers=game.number > 1)
            played[journal.header.team][name].append(game)
    if not played:
        raise SystemExit("The published logs are not imported yet. Get them with: make published-logs")
    models = {model: figures(kinds) for model, kinds in sorted(played.items())}
    each = list(models.values())
    models[ANY_MODEL] = {name: round(fmean(own[name] for own in each), 2) for name in each[0]}
    workspace.write(FIGURES, json.dumps({"credit": CREDIT, "models": models}, indent=1) + "\n")


if __name__ == "__main__":
    main()
