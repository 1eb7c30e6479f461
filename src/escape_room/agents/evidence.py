"""What a game's announcements say about the teammates."""

from ..game.rules import SLOTS, Announcement

Heard = tuple[Announcement, ...]


def conflicts(heard: Heard) -> set[str]:
    """The slots on which a verification disagreed."""
    return {check.slot for each in heard for check in each.checks if check.result == "conflicted"}


def refused(heard: Heard) -> bool:
    """Whether a password was wrong."""
    return any(each.outcome == "wrong_password" for each in heard)


def troubled(heard: Heard) -> bool:
    return refused(heard) or bool(conflicts(heard))


def suspects(heard: Heard) -> set[str]:
    """The slots in conflict or, after a wrong password that no conflict explains, those never confirmed."""
    if refused(heard) and not conflicts(heard):
        return set(SLOTS) - {check.slot for each in heard for check in each.checks}
    return conflicts(heard)
