"""An agent that keeps its own session is never taken for one whose memory can be rebuilt."""

import functools
import uuid

import pytest

import escape_room as er
from escape_room.llm import resumable

BLIND = "DECISION: Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"
SESSIONS = {}


class Stateless(er.TextAgent):
    move = BLIND

    def reply(self, prompt):
        return self.decide(prompt)

    def decide(self, prompt):
        return self.move


class Diarist(Stateless):
    def reply(self, prompt):
        return super().reply(prompt)

    def game_over(self, record):
        self.move = "DECISION: Pass"


class Wrapped(er.TextAgent):
    reply = staticmethod(lambda prompt: BLIND)


class Session(er.TextAgent):
    """Checks until it has once been told of the password."""

    told = False

    def reply(self, prompt):
        if self.told:
            return BLIND
        self.told = True
        return "DECISION: Verify: Q4"


class SessionWithDiary(Session):
    def game_over(self, record):
        self.last = record


class OnAServer(Diarist):
    def __init__(self):
        self.thread = uuid.uuid4()


class Lazy(Diarist):
    @functools.cached_property
    def messages(self):
        return []


class ByIdentity(Diarist):
    def decide(self, prompt):
        return SESSIONS.setdefault(id(self), prompt)


class InItsDictionary(Diarist):
    def decide(self, prompt):
        return self.__dict__.setdefault("first", prompt)


class InAClosure(Diarist):
    def decide(self, prompt):
        def keep():
            self.last = prompt

        return keep()


class Vouched(OnAServer):
    resumable = True


class Warned(Stateless):
    resumable = False


@pytest.mark.parametrize("kind", [Stateless, Diarist, Wrapped, Vouched])
def test_an_agent_that_keeps_nothing_outside_game_over_can_be_resumed(kind):
    assert resumable(kind)


@pytest.mark.parametrize(
    "kind", [Session, SessionWithDiary, OnAServer, Lazy, ByIdentity, InItsDictionary, InAClosure, Warned]
)
def test_an_agent_that_may_keep_a_session_cannot(kind):
    assert not resumable(kind)


def test_a_session_is_not_asked_a_question_that_it_would_have_to_forget():
    with pytest.raises(er.EscapeRoomError, match="SessionWithDiary may keep its own session"):
        er.Match([SessionWithDiary] * 3, asks={"rating": "How sure are you of D?"}).play()
