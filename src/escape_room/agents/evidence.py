"""What a game's announcements say about the teammates."""

from ..game import Announcement

Heard = tuple[Announcement, ...]


def conflicts(heard: Heard) -> set[str]:
    """The slots on which a verification disagreed."""
    return {check.slot for each in heard for check in each.checks if check.result == "conflicted"}


def refused(heard: Heard) -> bool:
    """Whether a password was wrong."""
    return any(each.outcome == "wrong_password" for each in heard)


def troubled(heard: Heard) -> bool:
    return refused(heard) or bool(conflicts(heard))
