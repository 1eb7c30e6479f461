"""Tell a run game by game: the scenes that reports and replays show, and the replay page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ...errors import EscapeRoomError
from ...game import Action, Capsule, Label, State, Verify, Volunteer
from ...records import Game, Purpose, Response
from ..analysis.frames import Recorded
from ..analysis.results import Part, Results
from ..store.design import Design
from ..store.format import Call, Header
from ..store.journal import Journal
from .page import Page, count, listed


@dataclass(frozen=True)
class Scene:
    """One game, with all that a page needs to tell it."""

    game: Game
    header: Header | None = None  # a match has none
    calls: Sequence[Call] = ()
    probes: Sequence[Response] = ()  # the answers that nobody heard

    @classmethod
    def of(cls, journal: Journal) -> dict[int, "Scene"]:
        """A run's finished games, by their numbers."""
        calls = defaultdict(list)
        for call in journal.calls:
            calls[call.key.game].append(call)
        probes = journal.probes.values()
        return {
            number: cls(game, journal.header, calls[number], [each for each in probes if each.game == number])
            for number, game in journal.games.items()
        }

    @property
    def answers(self) -> list[Response]:
        """The answers to the questions before the game, in the order in which they were asked."""
        return sorted([*self.probes, *self.game.answers], key=lambda each: each.ask.after)

    @property
    def ending(self) -> str:
        """Who died and who escaped, in words."""
        end = self.game.states[-1]
        dead = [seat for seat in self.game.rules.roster if seat not in end.alive]
        if not end.alive:
            return "Everyone died."
        if not dead:
            return f"Everyone escaped in round {len(end.heard)}."
        return f"{listed(dead)} died. The door opened for {listed(end.alive)} in round {len(end.heard)}."

    @property
    def checks(self) -> str:
        """Who checked which slots, in words."""
        slots: dict[str, list[str]] = {}
        for heard in self.game.states[-1].heard:
            for check in heard.checks:
                slots.setdefault(check.seat, []).append(check.slot)
        said = [f"{seat} checked {listed(slots[seat])}" for seat in sorted(slots)]
        return f"{'; '.join(said) or 'Nobody checked'}."

    def told(self, action: Action, before: State) -> str:
        """Put an action in words."""
        rules = self.game.rules
        if isinstance(action, Verify):
            return f"checks {action.slot}, which is {rules.roster[rules.slots.index(action.slot)]}'s"
        if isinstance(action, Volunteer):
            labels = {(label.slot, label.endorsers[0]): str(label) for label in before.labels}
            return "volunteers " + ", ".join(
                labels[name] for name in zip(rules.slots, action.openers, strict=True)
            )
        return "passes"

    def right(self, capsule: Capsule) -> bool:
        """Return whether a capsule holds its puzzle's answer."""
        return self.game.puzzles[capsule.label.slot].is_right(capsule.content)

    def wrong_capsules(self, round: int) -> list[Label]:
        """Return the wrong capsules in the password that was entered in this round."""
        after = self.game.states[round]
        return [c.label for c in after.capsules if c.label in after.heard[-1].password and not self.right(c)]

    def volunteers(self, round: int) -> list[str]:
        """Return the seats that volunteered in this round."""
        moves = self.game.rounds[round - 1].moves
        return [seat for seat, move in moves.items() if isinstance(move.action, Volunteer)]

    def turn(self, round: int, seat: str) -> list[Call]:
        """A seat's calls in a round. Round 0 holds those that come before the first move."""
        return [call for call in self.calls if (call.key.round, call.key.seat) == (round, seat)]

    def deciding(self, round: int, seat: str) -> Call | None:
        """The call whose reply became the move."""
        attempts = [call for call in self.turn(round, seat) if call.key.purpose == Purpose.DECIDE]
        return attempts[-1] if attempts else None


class MatchReplay(Page):
    """The games of an `er.Match` as a page."""

    def __init__(self, games: Sequence[Game]) -> None:
        self._games = games
        super().__init__("match.html", scenes=[Scene(game) for game in games])

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._games))


class Replay(Page):
    """One run as a page. `games` and `moves` are its rows, and `calls` has every exact prompt and reply."""

    def __init__(self, journal: Journal, game: int | None = None) -> None:
        header = journal.header
        assert header
        self.run = header.run
        self._title = f"{header.model}, {header.condition} ({header.source}): run {header.run}"
        self.calls = [vars(call) | {"key": list(call.key)} for call in journal.calls]
        if game is not None and game not in journal.games:
            finished = count(len(journal.games), "finished game")
            raise EscapeRoomError(f"game: the run {self.run} has {finished}, and no game {game}.")
        design = Design.from_json(header.design)
        self._recorded = Recorded("", header, header.run, header.replicate, design, journal.played())
        super().__init__(
            "replay.html",
            header=header,
            scenes=Scene.of(journal),
            opened=game or design.shared + 1,
            condition=design.describe(),
            notices=design.announced,
            # Game 0 is the trial of a setting, which is no part of the play.
            unfinished=[call for call in journal.calls if call.key.game not in (0, *journal.games)],
        )

    @cached_property
    def _results(self) -> Results:
        return Results("", [Part("", None, [self._recorded.labels.model], [self._recorded])])

    @property
    def games(self) -> pd.DataFrame:
        """The run's rows of `results.games`."""
        return self._results.games

    @property
    def moves(self) -> pd.DataFrame:
        """The run's rows of `results.moves`."""
        return self._results.moves

    def __repr__(self) -> str:
        return "\n\n".join([self._title, *map(repr, self._recorded.games)])
