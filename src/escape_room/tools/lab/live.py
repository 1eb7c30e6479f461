"""Keep live models out of the built-in offline studies, whose names say that nothing in them is real."""

from ..collect import plans
from ..store import workspace
from ..store.folder import RunFolder
from ..store.reading import squash
from ..study import layout
from ..study.description import Study

NAME = "live-notebook"


def misnamed(study: Study, asked: object) -> bool:
    """Return whether a built-in offline study, which was `asked` for by its name, has been given a live model."""
    offline = study.name in ("simulated", "known") and study.name == squash(asked)
    return offline and not all(layout.seated(model).simulated for model in study.players())


def moved(study: Study) -> Study:
    """Return the study under a name of its own, with copies of any paid runs that are stored under its old name."""
    old = RunFolder(workspace.raw(study.name))
    paths = [
        path for header in old.headers() if header.design.get("prompt") for path in old.files[header.run]
    ]
    for path in [*paths, *old.folder.glob(plans.FILE)]:
        if not (copy := workspace.raw(NAME) / path.name).exists():
            workspace.write(copy, path.read_bytes())
    return study.changed(name=NAME)
