"""Match a study with what its folder holds, so that a stored study goes on as it was begun."""

from .store import workspace
from .store.folder import RunFolder
from .store.format import REVISION
from .study.description import BETRAYAL, Study

NO_BETRAYAL = (
    "was stored without the condition betrayal, so it does not show what happens when a trusted partner fails. To "
    'add it, measure again with --betrayal, or name "betrayal" among the study\'s conditions.'
)


def predates_betrayal(study: Study) -> bool:
    """Whether the study's folder was begun before `betrayal` was played, and has not had it added."""
    headers = list(RunFolder(workspace.raw(study.name)).headers())
    older = any(header.revision < REVISION for header in headers)
    return older and not any(header.condition == BETRAYAL for header in headers)


def as_stored(study: Study) -> Study:
    """Return the study without a `betrayal` that nobody asked for, if it was stored without one."""
    if study.implied and predates_betrayal(study):
        return study.changed(conditions=[name for name in study.conditions if name != BETRAYAL])
    return study
