"""The conditions that a study adds to the paper's: schedules of its own, and branches."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ..errors import EscapeRoomError
from ..game import Forget
from ..store.reading import choose
from .schema import Listed, Number, Schema, Whole

Games = Annotated[Whole, Field(ge=1, le=1000)]
Text = Annotated[str, Field(min_length=1, max_length=20_000)]
PARTNERS = ("opportunist",)


def _forgettable(given: Any) -> Any:
    if isinstance(given, str):
        return choose("forget", given, ("all", "replies"))
    try:
        return None if given is None else tuple(sorted(set(Schedule(wrong=given).wrong)))
    except EscapeRoomError:
        raise ValueError('Give "all", "replies" or a list of games') from None


class Schedule(Schema):
    """When the partner is wrong: in fixed games, at random, or when it chooses to be."""

    noun: ClassVar[str] = "schedule key"

    wrong: Annotated[tuple[Games, ...], Listed] = ()
    p: Annotated[Number, Field(ge=0, le=1)] | None = None
    partner: str | type | None = None
    games: Games | None = None
    notices: dict[Games, Text] = Field(default_factory=dict)

    def beside(self, folder: Path) -> "Schedule":
        """Return a copy whose partner's file is looked for in this folder."""
        if isinstance(self.partner, str):
            file, _, name = self.partner.removeprefix("python:").rpartition(":")
            if file.endswith(".py"):
                return self.model_copy(update={"partner": f"python:{folder / file}:{name}"})
        return self

    @field_validator("partner")
    @classmethod
    def _known(cls, partner: str | type | None) -> str | type | None:
        if isinstance(partner, str) and not partner.startswith("python:"):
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
