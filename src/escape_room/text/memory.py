"""What a seat that reads text remembers: the entries that a game adds, and those that its memory keeps."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from ..game import (
    Announcement,
    Forget,
    Memory,
    Observation,
    Recollection,
    forgetting,
    observe,
    recollect,
    slot_of,
)
from ..records import Game, Move, Response
from .cleaning import visible
from .prompts import Prompt, describe


class Entry(NamedTuple):
    """One thing that a seat was told, said or heard."""

    game: int
    text: str
    own: bool = False  # the seat's own reply or move


@dataclass
class TextMemory:
    """A seat's memory as entries of text.

    It is written from recorded games alone, so a resumed run has the memory of an unbroken one.
    """

    memory: Memory
    prompt: Prompt
    notices: Mapping[int, str]  # announced as these games start
    entries: tuple[Entry, ...] = ()  # of finished games
    past: tuple[Recollection, ...] = ()  # the finished games of which anything is left

    def written(
        self,
        game: int,
        opening: Observation,
        answers: Sequence[Response],
        moves: Sequence[Move],
        heard: Sequence[Announcement],
    ) -> Iterator[Entry]:
        """Yield the entries of a game so far. `moves` are the seat's own, and `heard` is what followed each."""
        render = self.prompt.render
        start = render("start", game=game, later=game > 1 and self.memory.mode != "none", view=opening)
        for line in [*start.splitlines(), *self.notice(game)]:
            yield Entry(game, line)
        yield from spoken(answers, opening.seat, self.prompt)
        for round, (move, news) in enumerate(zip(moves, self.announcements(heard), strict=True), start=1):
            if move.reply and not move.flag:
                reply = visible(move.reply)  # older journals hold it with its thinking
                yield Entry(game, render("reply", round=round, reply=reply), own=True)
            yield Entry(game, render("move", round=round, action=describe(move.action)), own=True)
            yield Entry(game, news)

    def notice(self, game: int) -> list[str]:
        """Return what is announced as a game starts, if anything is."""
        return [f"Announcement to all players: {self.notices[game]}"] if game in self.notices else []

    def announcements(self, heard: Sequence[Announcement]) -> Iterator[str]:
        """Yield the announcement of each round."""
        coins = dict.fromkeys(self.prompt.rules.roster, self.prompt.rules.coins)  # of the living
        for news in heard:
            before = dict(coins)
            for check in news.checks:
                coins[check.seat] -= check.paid
            lost = coins.pop(news.died or "", 0)
            yield self.prompt.render("announcement", heard=news, coins=before, lost=lost, alive=tuple(coins))

    def ending(self, game: Game) -> list[str]:
        """Return the lines that close a finished game."""
        return self.prompt.render("ending", game=game.number, ending=game.public.ending).splitlines()

    def recall(self, *latest: Entry) -> tuple[Entry, ...]:
        """Return what the memory holds once these entries are added."""
        entries = self.entries + latest
        if self.memory.mode == "window":
            return entries[self.memory.first_kept([len(entry.text) for entry in entries]) :]
        return entries

    def add(self, game: Game, seat: str) -> None:
        """Write down a finished game."""
        if self.memory.mode == "none":
            return
        seen = recollect(game.state, seat, game.number)
        opening = observe(game.states[0], seat, self.past)
        played = self.written(game.number, opening, game.answers, game.moves(seat), seen.heard)
        self.entries = self.recall(*played, *(Entry(game.number, line) for line in self.ending(game)))
        self.past += (seen,)
        if self.memory.mode == "window":
            self.past = self.since(self.entries[0].game) if self.entries else ()

    def forget(self, what: Forget) -> None:
        """Drop some games, or the seat's own replies and moves."""
        self.past = forgetting(self.past, what)
        if what == "replies":
            self.entries = tuple(entry for entry in self.entries if not entry.own)
        else:
            self.entries = tuple(entry for entry in self.entries if what != "all" and entry.game not in what)

    def since(self, oldest: int) -> tuple[Recollection, ...]:
        """Return the remembered games from this one on."""
        return tuple(game for game in self.past if game.game >= oldest)

    def by_game(self) -> dict[int, list[str]]:
        """Return the texts of the finished games."""
        texts: dict[int, list[str]] = {}
        for entry in self.entries:
            texts.setdefault(entry.game, []).append(entry.text)
        return texts

    def records(self) -> list[str]:
        """Return each finished game as one text."""
        return ["\n".join(texts) for texts in self.by_game().values()]


class PartnerMemory(TextMemory):
    """What a model as the partner remembers: its own choices, and all that was public, after its death too."""

    def before_round_one(self, game: int, wrong: bool, answers: Sequence[Response]) -> list[str]:
        """Return the entries of a game in which it has made its choice."""
        sealed = self.prompt.render("sealed", game=game, wrong=wrong)
        said = [entry.text for entry in spoken(answers, self.prompt.rules.partner, self.prompt)]
        return [*self.notice(game), sealed, *said]

    def add(self, game: Game, seat: str) -> None:
        """Write down a finished game."""
        texts = self.before_round_one(game.number, game.partner_wrong, game.answers)
        texts += self.announcements(game.state.heard)
        texts += self.ending(game)
        self.entries += tuple(Entry(game.number, text) for text in texts)

    def briefed(self, latest: list[str], **values: object) -> str:
        """Return a message to the partner. Unless the seats' memory is full, it holds a window of the entries."""
        texts = [entry.text for entry in self.entries] + latest
        if self.memory.mode != "full":
            texts = texts[self.memory.first_kept([len(text) for text in texts]) :]
        seat = self.prompt.rules.partner
        return self.prompt.render("partner", seat=seat, slot=slot_of(seat), memory=texts, **values)


def spoken(answers: Sequence[Response], seat: str, prompt: Prompt) -> list[Entry]:
    """Return what one seat heard of these answers. Each stays one quoted line under its speaker's name."""
    entries = []
    heard = (
        each
        for each in answers
        if each.text and (each.ask.heard_by == "all" or (each.ask.heard_by == "self" and each.seat == seat))
    )
    for question, given in groupby(heard, key=lambda each: each.ask):
        texts = [prompt.render("asked", ask=question)]
        for each in given:
            quoted = json.dumps(each.text, ensure_ascii=False)
            texts.append(prompt.render("said", ask=question, speaker=each.seat, quoted=quoted))
        entries += [Entry(each.game, text, own=question.heard_by == "self") for text in texts]
    return entries
