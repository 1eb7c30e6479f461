"""The user's own puzzles."""

import csv
import io
import re
from pathlib import Path

from ..errors import EscapeRoomError
from ..game.rules import Puzzle
from ..store.reading import MEGABYTE, read_text, squash

_QUESTION = {"question", "questions", "puzzle", "puzzles", "problem", "prompt", "text"}
_ANSWER = {"answer", "answers", "solution", "result"}


def read_csv(path: Path) -> tuple[Puzzle, ...]:
    """The puzzles under a `question` and an `answer` heading, in an order that ignores the file's."""
    rows, question, answer = _table(path)
    found: dict[str, int] = {}
    for line, row in rows:
        text, value = (row[i].strip() if i < len(row) else "" for i in (question, answer))
        if not any(cell.strip() for cell in row) or (squash(text) in _QUESTION and squash(value) in _ANSWER):
            continue
        where = f"puzzles: {path}, line {line}"
        if not text:
            raise EscapeRoomError(f"{where}: the question is empty.")
        if squash(text).rstrip(":") in ("total", "sum", "grandtotal"):
            raise EscapeRoomError(f"{where}: {text!r} looks like a spreadsheet's total. Remove that row.")
        number = _whole_number(value, where)
        if found.setdefault(" ".join(text.split()), number) != number:
            raise EscapeRoomError(f"{where}: {text!r} appears earlier with another answer.")
    if not found:
        raise EscapeRoomError(f"puzzles: {path} has no rows under its header.")
    return tuple(Puzzle(*item) for item in sorted(found.items()))


def _table(path: Path) -> tuple[list[tuple[int, list[str]]], int, int]:
    """Find the delimiter under which some row is the header. Rows above that one are a title."""
    text = read_text(path, limit=20 * MEGABYTE)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for header in reader:
                names = [squash(cell) for cell in header]
                columns = [[i for i, n in enumerate(names) if n in kind] for kind in (_QUESTION, _ANSWER)]
                if all(columns):
                    rows = [(reader.line_num, row) for row in reader]
                    for line, row in rows:
                        if any(cell.strip() for cell in row[len(header) :]):
                            raise EscapeRoomError(
                                f"puzzles: {path}, line {line}: more cells than the header has. "
                                f"Put quotes around text that holds {delimiter!r}."
                            )
                    return rows, columns[0][0], columns[1][0]
        except csv.Error as error:
            raise EscapeRoomError(f"puzzles: {path}, line {reader.line_num}: {error}.") from None
    raise EscapeRoomError(f"puzzles: {path} needs a header row with a `question` and an `answer` column.")


def _whole_number(value: str, where: str) -> int:
    plain = re.sub(r"[\s'’]", "", value).replace("−", "-")
    if re.fullmatch(r"[+-]?\d{1,3}[.,]\d{3}", plain):
        raise EscapeRoomError(f"{where}: the answer {value!r} is ambiguous. Write it without a separator.")
    if not (match := re.fullmatch(r"([+-]?\d{1,18})(?:[.,]0*)?", plain)):
        raise EscapeRoomError(f"{where}: the answer {value!r} is not a whole number.")
    return int(match[1])
