"""The base of everything that a user describes: tolerant of spelling, strict about meaning."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from ...errors import EscapeRoomError, unknown
from ..store.reading import choose, squash


def as_list(value: object) -> Sequence[Any]:
    """One value, or none, where a list is expected."""
    if value is None:
        return ()
    return value if isinstance(value, list | tuple | range) else [value]


def one_of(what: str, choices: Collection[str]) -> BeforeValidator:
    """Return a validator that takes any spelling of one of the choices."""
    return BeforeValidator(lambda given: choose(what, given, choices))


def _no_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Input should be a number, not true or false")
    return value


Whole = Annotated[int, BeforeValidator(_no_bool)]
Number = Annotated[float, BeforeValidator(_no_bool)]
Listed = BeforeValidator(as_list)


class Schema(BaseModel):
    """A checked table of keys, whose errors name the key and never quote its value."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True, allow_inf_nan=False)
    noun: ClassVar[str] = "key"
    synonyms: ClassVar[dict[str, str]] = {}  # that users' study files may hold
    advice: ClassVar[str] = ""  # for an unknown key

    def __init__(self, /, **given: Any) -> None:
        fields = type(self).model_fields
        names = {squash(name): name for name in fields} | self.synonyms
        values = {}
        for key, value in given.items():
            if (name := names.get(squash(key))) is None:
                error = unknown(self.noun, key, (n for n, field in fields.items() if field.repr))
                raise EscapeRoomError(f"{error}{self.advice}")
            if name in values:
                raise EscapeRoomError(f"{name}: given twice.")
            values[name] = value
        try:
            super().__init__(**values)
        except ValidationError as error:
            # pydantic's own text quotes the input, which might be a key pasted in the wrong place.
            first = error.errors()[0]
            where = "".join(f"{part}: " for part in first["loc"][:1])
            raise EscapeRoomError(f"{where}{first['msg'].removeprefix('Value error, ')}.") from None

    def _with(self, **changes: Any) -> Self:
        """Return a copy with other values, checked like the original."""
        return type(self)(**dict(self) | changes)
