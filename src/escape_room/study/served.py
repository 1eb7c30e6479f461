"""Find which model the stored replies name, for each setting that was asked for."""

from collections.abc import Iterable

from ..providers.base import Reasoning
from ..records import Purpose
from ..store.format import Call, Traffic
from .design import Design

# A model, its base URL, and a reasoning effort. A server may name another model for each effort.
Setting = tuple[str, str | None, Reasoning | None]


def served_names(design: Design, traffic: Iterable[Traffic]) -> list[tuple[Setting, str | None]]:
    """Return each setting that a run's replies answered, with each name that they gave, the earliest first."""
    calls = (each for each in traffic if isinstance(each, Call) and not each.other_model)
    seen = dict.fromkeys((call.key.seat, call.key.purpose == Purpose.VERIFY, call.served) for call in calls)
    return [
        ((own["model"], own.get("base_url"), own["verify_reasoning" if verifying else "reasoning"]), name)
        for seat, verifying, name in seen
        if (own := design.live_seats.get(seat))
    ]
