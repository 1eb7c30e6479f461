"""The conditions that a study adds to the paper's: schedules of its own, and branches."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from ...errors import EscapeRoomError, prefixed
from ...game import Forget
from ...records import Audience
from ..store.reading import choose
from .models import Model, Player
from .schema import Listed, Number, Schema, Whole, one_of

Games = Annotated[Whole, Field(ge=1, le=1000)]
GameNumbers = Annotated[tuple[Games, ...], Listed, AfterValidator(lambda games: tuple(sorted(set(games))))]
Text = Annotated[str, Field(min_length=1, max_length=20_000)]
PARTNERS = ("opportunist",)


def placed_class(given: str, change: Callable[[Path], Path]) -> str:
    """Change the path in python:FILE.py:CLASS. Any other name stays as it is."""
    file, _, name = given.removeprefix("python:").rpartition(":")
    return f"python:{change(Path(file))}:{name}" if file.endswith(".py") else given


def _forgettable(given: Any) -> Any:
    if isinstance(given, str):
        return choose("forget", given, ("all", "replies"))
    try:
        return None if given is None else Schedule(wrong=given).wrong
    except EscapeRoomError:
        raise ValueError('Give "all", "replies" or a list of games') from None


class Question(Schema):
    """A question that each seat that reads text is asked before every game, and who hears the answer."""

    noun: ClassVar[str] = "ask key"

    text: Annotated[str, Field(min_length=1, max_length=2000)]
    heard_by: Annotated[Audience, one_of("heard_by", get_args(Audience))] = "nobody"
    scale: tuple[Number, Number] | None = None  # the least and the most, if the answer must be a number


class Brief(Schema):
    """A model as the partner, and what it alone is told."""

    noun: ClassVar[str] = "partner key"

    model: Player
    brief: Text


class Schedule(Schema):
    """When the partner is wrong: in fixed games, at random, or when it chooses to be."""

    noun: ClassVar[str] = "schedule key"

    wrong: GameNumbers = ()
    p: Annotated[Number, Field(ge=0, le=1)] | None = None
    partner: Brief | str | type | None = None
    others_wrong: GameNumbers = ()  # the further scripted seats
    games: Games | None = None
    notices: dict[Games, Text] = Field(default_factory=dict)

    def with_paths(self, change: Callable[[Path], Path]) -> "Schedule":
        """Return a copy in which the path of the partner's file, if it has one, is changed."""
        if not isinstance(self.partner, str):
            return self
        return self._with(partner=placed_class(self.partner, change))

    def with_model(self, change: Callable[[Model], Model]) -> "Schedule":
        """Return a copy whose partner's model, if it has one, is changed."""
        if not isinstance(self.partner, Brief):
            return self
        return self._with(partner=self.partner._with(model=change(self.partner.model)))

    @field_validator("partner", mode="before")
    @classmethod
    def _known(cls, partner: Any) -> Any:
        if isinstance(partner, dict):
            with prefixed("partner"):
                return Brief(**partner)
        if isinstance(partner, str) and not partner.strip().startswith("python:"):
            return choose("partner", partner, (*PARTNERS, "python:FILE.py:CLASS"))
        return partner

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum([bool(self.wrong), self.p is not None, self.partner is not None]) > 1:
            raise ValueError("Give a schedule only one of wrong, p and partner")
        return self


class Branch(Schema):
    """A condition that shares its parent's games before `at`, and then plays on with one thing changed."""

    noun: ClassVar[str] = "branch key"

    parent: str
    at: Annotated[Games, Field(ge=2)]
    forget: Annotated[Forget | None, BeforeValidator(_forgettable)] = None
    notice: Text | None = None

    @model_validator(mode="after")
    def _forgets_the_past(self) -> Self:
        if isinstance(self.forget, tuple) and not (self.forget and self.forget[-1] < self.at):
            raise ValueError(f"forget: name games before game {self.at}, at which the branch starts")
        return self
