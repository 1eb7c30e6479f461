"""Let the user's `TextAgent` answer as a provider."""

import asyncio
import inspect
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any

from ...errors import EscapeRoomError, agent_error
from ...llm import AgentInstance, AgentResponder, resumable
from ..providers.base import Address, Fault, Provider, Reply, Request
from .class_hash import session_of

REQUEST: ContextVar[Request] = ContextVar(
    "request"
)  # under way, for the Inspect task to choose its settings by
Job = tuple[Callable[[], Any], Future[Any]]


class AgentProvider(Provider):
    """Answers with instances of the user's class. Each seat of each run has a provider of its own."""

    reads_history = True

    def __init__(self, model: Address, kind: Any, timeout: float) -> None:
        super().__init__(model, "", timeout, None)
        session = session_of(kind.reply) or ""
        if isinstance(getattr(kind, session, None), list) and not kind.resumable and resumable(kind):
            raise EscapeRoomError(
                f"{kind.__name__} seems to keep a session in `{session}`, a list of the class, which every seat of "
                f"every run would share. Set self.{session} in __init__. If its replies do not depend on that list, "
                "set resumable = True in the class."
            )
        self.agent = AgentResponder(kind, partial(_ThreadedInstance, timeout=timeout))

    def for_seat(self) -> Provider:
        """Return a provider whose agent remembers nothing yet."""
        return AgentProvider(self.model, self.agent.kind, self.timeout)

    async def game_over(self, history: Sequence[str]) -> None:
        """Tell the agent of the game that has ended."""
        await self.agent.game_over(history)

    async def _complete(self, request: Request) -> Reply:
        assert request.query
        REQUEST.set(request)
        whole = f"{self.model.system}\n\n{request.prompt}" if self.model.system else request.prompt
        text, stop = await self.agent.respond(replace(request.query, prompt=whole))
        return Reply(text, stop, stop_reason=stop)

    def _fault(self, error: Exception) -> Fault | None:
        """No fault is retried, since it may have left the agent's memory half written."""
        return Fault(str(error), lasting=True) if isinstance(error, EscapeRoomError) else None


class _ThreadedInstance(AgentInstance):
    """Keeps a plain agent to one thread, as a database needs. It is a daemon, so a hung reply holds up no exit."""

    def __init__(self, kind: Any, timeout: float) -> None:
        super().__init__(kind)
        self.timeout = timeout
        self.jobs: SimpleQueue[Job | None] | None = None
        if not inspect.iscoroutinefunction(kind.reply):
            self.jobs = SimpleQueue()
            threading.Thread(target=_work, args=[self.jobs], daemon=True).start()
            weakref.finalize(self, self.jobs.put, None)

    async def call(self, method: str, text: str) -> object:
        """Call one of the agent's methods within the time-out."""
        try:
            async with asyncio.timeout(self.timeout):
                return await super().call(method, text)
        except TimeoutError:
            late = f"no reply came in {self.timeout:g} seconds, the study's timeout"
            raise EscapeRoomError(f"The agent {self.kind.__name__} hangs in {method}(): {late}") from None
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():  # by us, and not by the agent
                raise
            raise agent_error(self.kind.__name__, error) from error

    async def _run(self, job: Callable[[], object]) -> object:
        if self.jobs is None:
            result = job()
        else:
            done: Future[object] = Future()
            self.jobs.put((job, done))
            result = await asyncio.wrap_future(done)
        return await result if inspect.isawaitable(result) else result


def _work(jobs: SimpleQueue[Job | None]) -> None:
    while job := jobs.get():
        _settle(*job)
        del job  # it holds the instance, whose end is this thread's


def _settle(work: Callable[[], object], done: Future[object]) -> None:
    if done.set_running_or_notify_cancel():
        try:
            done.set_result(work())
        except StopIteration as error:  # an event loop cannot pass this one on
            done.set_exception(RuntimeError("StopIteration").with_traceback(error.__traceback__))
        except BaseException as error:
            done.set_exception(error)
