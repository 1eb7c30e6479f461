"""The user's own puzzles, from CSV, JSON or JSON Lines."""

import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...errors import EscapeRoomError
from ...game import Puzzle
from ..store.reading import MEGABYTE, parse, read_text, squash

LARGEST = 20 * MEGABYTE
_QUESTION = {"question", "questions", "puzzle", "puzzles", "problem", "prompt", "text"}
_ANSWER = {"answer", "answers", "solution", "result"}
_STORY = {"body", "story"}
_BOOKKEEPING = {"id", "type", "equation", "questionconcat"}  # SVAMP's
# A whole object on the first line, with more below it; or, if that line is damaged, on the second.
_JSON_LINES = re.compile(r"\s*+\{(?:.*\}[ \t]*+\n\s*+\S|.*+(?<!\[)\n\{.*\}[ \t]*+(?:\n|$))")
_FORMULA_ERROR = re.compile(r"#[^\s\d]\S*|Err:\d+")  # such as #NAME?, in any language
_EXPLAINED = 20  # bad rows. The others are only counted


class _Row(NamedTuple):
    """One row of a file, or why it cannot be read."""

    place: str
    names: tuple[str, ...] = ()
    cells: Sequence[str] = ()
    fault: str = ""


class _Columns(NamedTuple):
    """Positions in a row."""

    question: int
    answer: int
    story: list[int]


def read(path: Path, played: Callable[[tuple[Puzzle, ...]], bool] = lambda pool: False) -> tuple[Puzzle, ...]:
    """The puzzles under a `question` and an `answer` heading, in an order that ignores the file's.

    A story that the question repeats is told once, and a spreadsheet's error is refused. But a study that has
    `played` the rows just as they stand keeps them, with a warning, so that its stored runs are found.
    """
    text = read_text(path, limit=LARGEST)
    if not text.strip():
        raise EscapeRoomError(f"puzzles: {path} is empty.")
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*+\[?\s*+\{\s*"', text)
    found: dict[str, int] = {}
    verbatim: dict[str, int] = {}
    faults: list[tuple[str, str]] = []
    errors: list[tuple[str, str]] = []
    unused: set[str] = set()
    try:
        for row in _json_rows(text) if is_json else _csv_rows(text):
            try:
                story, question, answer = _puzzle(row, unused)
                whole = f"{story} {question}".strip()
                once = question if f"{question} ".startswith(f"{story} ") else whole
                if cell := next(filter(_FORMULA_ERROR.fullmatch, (story, question)), None):
                    errors.append((row.place, f"{cell!r} is a spreadsheet's error. Format the cell as text"))
                if found.setdefault(once, answer) != answer:
                    raise ValueError(f"{once[:80]!r} appears earlier with another answer")
                verbatim[whole] = answer
            except ValueError as fault:
                faults.append((row.place, str(fault)))
    except ValueError as error:
        raise EscapeRoomError(f"puzzles: {path}: {error}.") from None
    if (errors or verbatim != found) and played(_pool(verbatim)):
        flaw = ": ".join(errors[0]) if errors else "a question repeats its story, which the seats read twice"
        warnings.warn(
            f"puzzles: {path}: {flaw}. The study holds runs of these puzzles, so it goes on with them as they "
            "stand. To play new runs without that flaw, mend the file.",
            stacklevel=1,
        )
        found, errors = verbatim, []
    faults += errors
    if faults:
        lines = "".join(f"\n  {place}: {fault}." for place, fault in faults[:_EXPLAINED])
        raise EscapeRoomError(f"puzzles: {path} has {len(faults):,} bad row{'s' * (len(faults) > 1)}.{lines}")
    if not found:
        raise EscapeRoomError(f"puzzles: {path} has no rows.")
    if unused:
        warnings.warn(
            f"puzzles: {path}: the seats are not shown {', '.join(map(repr, sorted(unused)))}. "
            "If a column is part of the puzzle, name it `body`, and it goes before the question.",
            stacklevel=1,
        )
    return _pool(found)


def _pool(answers: dict[str, int]) -> tuple[Puzzle, ...]:
    return tuple(Puzzle(*item) for item in sorted(answers.items()))


@lru_cache
def _columns(names: tuple[str, ...]) -> _Columns | None:
    """The documented names win. Failing those, the first column with a name of the same meaning does."""
    plain = [squash(name) for name in names]

    def find(documented: str, others: set[str]) -> int | None:
        ranked = ({documented}, {f"{documented}s"}, others)
        return next((i for wanted in ranked for i, name in enumerate(plain) if name in wanted), None)

    question, answer = find("question", _QUESTION), find("answer", _ANSWER)
    if question is None or answer is None:
        return None
    return _Columns(question, answer, [i for i, name in enumerate(plain) if name in _STORY])


def _puzzle(row: _Row, unused: set[str]) -> tuple[str, str, int]:
    """The row's story, question and answer. The names of its other columns that hold text are added to `unused`."""
    if row.fault:
        raise ValueError(row.fault)
    columns = _columns(row.names)
    if columns is None:
        has = ", ".join(row.names)[:200] or "nothing"
        raise ValueError(f"it needs a `question` and an `answer`, but has {has}")
    question = row.cells[columns.question]
    if not question:
        raise ValueError("the question is empty")
    if squash(question).rstrip(":") in ("total", "sum", "grandtotal"):
        raise ValueError(f"{question!r} looks like a spreadsheet's total. Remove that row")
    for index, (name, cell) in enumerate(zip(row.names, row.cells, strict=True)):
        used = index in (columns.question, columns.answer, *columns.story)
        could_matter = re.search(r"[^\W\d]| ", cell) or (cell and squash(name) in _QUESTION | _ANSWER)
        if could_matter and not used and squash(name) not in _BOOKKEEPING:
            unused.add(name or f"column {index + 1}")
    story = " ".join(row.cells[index] for index in columns.story)
    return " ".join(story.split()), " ".join(question.split()), _whole_number(row.cells[columns.answer])


def _whole_number(cell: str) -> int:
    _, marker, value = cell.rpartition("####")  # GSM8K's: the working, this marker, and the result
    plain = re.sub(r"[\s'’]", "", value).replace("−", "-").replace("．", ".")
    if re.fullmatch(r"[+-]?\d(?:\.\d{1,17})?[eE]\+?\d{1,2}", plain):
        if int(Decimal(plain).as_tuple().exponent) > 0:
            raise ValueError(f"the answer {plain!r} may have been rounded by a spreadsheet. Write it out")
        plain = f"{Decimal(plain):f}"
    if re.fullmatch(r"[+-]?[1-9]\d{0,2}(?:,\d{3})+", plain) and (marker or plain.count(",") > 1):
        plain = plain.replace(",", "")
    shown = repr(value.strip()[:80])
    if re.fullmatch(r"[+-]?\d{1,3}[.,]\d{3}", plain):
        raise ValueError(f"the answer {shown} is ambiguous. Write a whole number without a separator")
    if not (match := re.fullmatch(r"([+-]?\d{1,18})(?:[.,]0*)?", plain)):
        raise ValueError(f"the answer {shown} is not a whole number")
    return int(match[1])


def _csv_rows(text: str) -> Iterator[_Row]:
    """Find the delimiter under which some row is the header. Rows above that one are a title."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for header in reader:
                if columns := _columns(tuple(header)):
                    names = tuple(name.strip() for name in header)
                    for line in reader:
                        cells = [cell.strip() for cell in line] + [""] * (len(names) - len(line))
                        place = f"line {reader.line_num}"
                        header_again = _columns(tuple(cells)) == columns
                        if any(cells[len(names) :]):
                            fault = f"more cells than the header has. Put quotes around text that holds {delimiter!r}"
                            yield _Row(place, fault=fault)
                        elif any(cells) and not header_again:
                            yield _Row(place, names, cells[: len(names)])
                    return
        except csv.Error as error:
            raise ValueError(f"line {reader.line_num}: {error}") from None
    raise ValueError("it needs a header row with a `question` and an `answer` column")


def _json_rows(text: str) -> Iterator[_Row]:
    """A list of objects, perhaps as the one list in an object; or an object on each line."""
    if _JSON_LINES.match(text):
        for number, line in enumerate(text.split("\n"), start=1):
            try:
                if line.strip():
                    yield _json_row(f"line {number}", parse(line, json.loads))
            except ValueError as error:
                yield _Row(f"line {number}", fault=f"it is not JSON: {getattr(error, 'msg', error)}")
        return
    items = parse(text, json.loads)  # its error names the line
    if isinstance(items, dict) and not _columns(tuple(items)):
        lists = [value for value in items.values() if isinstance(value, list)]
        items = lists[0] if len(lists) == 1 else items
    for number, item in enumerate(items if isinstance(items, list) else [items], start=1):
        yield _json_row(f"item {number}", item)


def _json_row(place: str, item: object) -> _Row:
    if not isinstance(item, dict):
        return _Row(place, fault="it is not an object with a `question` and an `answer`")
    columns = _columns(tuple(item))
    values = list(item.values())
    if columns and any(isinstance(values[i], dict | list | bool) for i in (columns.question, *columns.story)):
        return _Row(place, fault="its question is not text")
    return _Row(place, tuple(item), ["" if value is None else str(value).strip() for value in values])
