"""The `escape-room` command."""

from .arguments import main

__all__ = ["main"]
