"""Runs that one host answered are not taken for another's."""

import os
from collections import defaultdict

from ..errors import EscapeRoomError
from ..providers import PROVIDERS, has_key
from ..store.format import Call
from ..store.journal import Journal
from ..store.spending import uncollected
from ..study.layout import Run
from ..study.models import Model

SAME = "ESCAPE_ROOM_SAME_HOSTS"


def _plain(host: str) -> str:
    return host.strip().lower().removesuffix(":443").removesuffix(":80").replace("localhost", "127.0.0.1")


class Hosts:
    """Give `add` each run that a study asks for, and then call `judge`."""

    def __init__(self) -> None:
        self.answered: dict[Model, set[str]] = defaultdict(set)
        self.binding: dict[Model, set[str]] = defaultdict(set)  # not counting finished runs of revision 0
        self.unfinished: set[Model] = set()

    def add(self, run: Run, journal: Journal) -> None:
        if not journal.complete:
            self.unfinished.update(run.cell.live)
        binding = not journal.complete or (journal.header and journal.header.revision)
        places = {(each.key.seat, each.host) for each in journal.traffic if isinstance(each, Call)}
        if not journal.complete:
            places.update((each.key.seat, each.host) for each in uncollected(journal.traffic).values())
        for seat, host in places:
            model = run.cell.players.get(seat)
            if model and model.hosted and not model.base_url:  # a base URL is part of the run's identity
                name = host or PROVIDERS[model.provider].host
                self.answered[model].add(name)
                if binding:
                    self.binding[model].add(name)

    def judge(self, spending: bool) -> dict[Model, str]:
        """The models that must not be called, each with a warning. Raises if the user means to call one."""
        same = set(map(_plain, os.environ.get(SAME, "").split(",")))
        warnings = {}
        for model, hosts in self.answered.items():
            service = PROVIDERS[model.provider]
            now = model.host or service.host
            others = sorted(host for host in hosts if _plain(host) not in {_plain(now), *same})
            if not others:
                continue
            found = f"{model.title}: its stored runs were answered by {', '.join(others)}, not by {now}"
            at_stake = model in self.unfinished or self.binding[model].intersection(others)
            if at_stake and spending and has_key(model.address):
                raise EscapeRoomError(
                    f"{found}, where calls go now. Nothing was played. To measure the model at {now}, give the "
                    f"study another name. To go on as before, set {service.url} as it was then. If both serve "
                    f"the same model, set {SAME}={','.join(others)}. A budget of 0 analyses the stored runs."
                )
            warnings[model] = found
        return warnings
