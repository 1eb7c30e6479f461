"""What a person is told of the run that they are playing."""

from collections.abc import Sequence

from ..players.person import Series
from ..study.layout import Run
from ..study.models import Model


def series_of(run: Run, person: Model, planned: Sequence[Run], unfinished: Sequence[Run]) -> Series:
    """Return a run's place among those of one person, and the seats that they hold in it."""
    total = {each.id for each in planned if _held(each, person)}
    left = {each.id for each in unfinished if _held(each, person)}
    return Series(
        run=run.id,
        name=person.label,
        number=len(total - left) + 1,
        total=len(total),
        seats=_held(run, person),
        solves=run.cell.design.solve == "model",
    )


def _held(run: Run, person: Model) -> dict[str, str | None]:
    return {
        seat: each.system
        for seat, each in run.cell.readers.items()
        if each.human and each.title == person.title
    }
