"""Stands where a provider would, for the seats that answer in this process: a `TextAgent`, or a person."""

import asyncio

from ..agents.human import Left
from ..agents.llm import Question
from ..errors import EscapeRoomError
from ..providers.base import Fault, Provider, Reply, Request
from .gate import Gate
from .ledger import Suspended


class Direct(Provider):
    def __init__(self, gate: Gate, timeout: float) -> None:
        super().__init__(gate.model.address, "", timeout, None)
        self.gate = gate

    async def complete(self, request: Request) -> Reply:
        try:
            return await super().complete(request)
        except Left as left:  # like a budget that is reached, this is no fault of the run
            self.gate.stop(str(left), None)
            raise Suspended(str(left)) from None

    async def _complete(self, request: Request) -> Reply:
        assert isinstance(request, Question)
        async with asyncio.timeout(None if self.gate.model.human else self.timeout):
            return await request.answer()

    def _fault(self, error: Exception) -> Fault | None:
        """No fault is tried again, since it may have left the agent's memory half written."""
        if isinstance(error, TimeoutError):
            return Fault(f"no reply came in {self.timeout:g} seconds, the study's timeout", lasting=True)
        return Fault(str(error), lasting=True) if isinstance(error, EscapeRoomError) else None

    async def close(self) -> None:
        return
