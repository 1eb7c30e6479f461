"""What a person is told of the run that they are playing."""

from collections.abc import Collection, Sequence

from ..players.person import Series
from ..study.layout import Run
from ..study.models import Model


def series_of(run: Run, person: Model, planned: Sequence[Run], unfinished: Collection[str]) -> Series:
    """Return a run's place among those of one person, and the seats that they hold in it.

    `unfinished` has the ids of all the runs that are still to be played.
    """
    total = {each.id for each in planned if _held(each, person)}
    return Series(
        run=run.id,
        name=person.label,
        number=len(total.difference(unfinished)) + 1,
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
