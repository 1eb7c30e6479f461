"""The user's own agent in a seat: it is given the prompt, and returns text."""

import asyncio
import inspect
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from functools import cached_property
from queue import SimpleQueue
from typing import Any

from ..errors import EscapeRoomError
from ..game.memory import Memory
from ..game.rules import Observation, Recollection
from ..providers.base import Reply
from ..store.games import Move
from ..store.records import Key, Purpose
from ..study.conditions import Forget
from .diary import Diary
from .llm import DirectSeat, whole
from .seats import broken

Job = tuple[Callable[[], Any], Future[Any]]


class TextAgent(ABC):
    """One seat for one run, with its own model, tools or memory. Each puzzle goes to a new instance."""

    version: object = None  # change it to play new runs after an edit outside the code, as to a data file

    @abstractmethod
    def reply(self, prompt: str) -> str | Awaitable[str]:
        """What a model would write. It may be `async`."""

    def game_over(self, record: str) -> Awaitable[None] | None:
        """Take in what the seat was told, said and heard in a game, down to its ending. It may be `async`.

        An instance that joins a run midway, after a resume or in a branch, is first given the earlier games.
        """
        return None


class _Instance:
    """A plain agent keeps to one thread, as a database needs. It is a daemon, so a hung reply holds up no exit."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self.jobs: SimpleQueue[Job | None] | None = None
        if not inspect.iscoroutinefunction(kind.reply):
            self.jobs = SimpleQueue()
            threading.Thread(target=_work, args=[self.jobs], daemon=True).start()
            weakref.finalize(self, self.jobs.put, None)

    @cached_property
    def agent(self) -> Any:
        return self.kind()

    async def call(self, method: str, text: str) -> object:
        def job() -> object:
            return getattr(self.agent, method)(text)

        try:
            if self.jobs is None:
                result = job()
            else:
                done: Future[object] = Future()
                self.jobs.put((job, done))
                result = await asyncio.wrap_future(done)
            return await result if inspect.isawaitable(result) else result
        except SystemExit:  # it would end the event loop, and every other run with it
            raise EscapeRoomError(f"The agent {self.kind.__name__} called exit() in {method}()") from None
        except Exception as error:
            raise broken(self.kind.__name__, error) from error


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


class TextSeat(DirectSeat):
    """None of the user's code runs before a reply is needed, since any of it may spend money."""

    instance: _Instance | None = None

    @cached_property
    def untold(self) -> Diary:
        """The finished games of which the instance has not heard."""
        return Diary(Memory("full"), self.prompt, self.diary.notices)

    def remember(self, opening: Observation, game: Recollection, moves: Sequence[Move]) -> None:
        super().remember(opening, game, moves)
        self.untold.add(opening, game, moves)

    def forget(self, what: Forget) -> None:
        """A branch forgets before its first reply, so its instance never hears of what is forgotten."""
        super().forget(what)
        self.untold.forget(what)

    async def game_over(self) -> None:
        if self.instance:
            for lines in self.untold.take().values():
                await self.instance.call("game_over", "\n".join(lines))

    async def answer(self, key: Key, message: str, read: Callable[[str], object]) -> Reply:
        if key.purpose in (Purpose.SOLVE, Purpose.VERIFY):
            instance = _Instance(self.model.agent)
        else:
            instance = self.instance = self.instance or _Instance(self.model.agent)
            await self.game_over()
        text = await instance.call("reply", message)
        if isinstance(text, Reply):  # from an agent of ours, which knows why its model stopped
            return text
        if not isinstance(text, str):
            raise _not_text(instance.kind, text)
        return whole(text)


def _not_text(kind: Any, returned: object) -> EscapeRoomError:
    code = getattr(inspect.unwrap(kind.reply), "__code__", None)
    where = f" ({code.co_filename}, line {code.co_firstlineno})" if code else ""
    return EscapeRoomError(
        f"The agent {kind.__name__} returned {type(returned).__name__} from reply(){where}, and not text"
    )
