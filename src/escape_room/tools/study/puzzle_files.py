"""The user's own puzzles, from CSV, JSON or JSON Lines."""

import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import partial
from itertools import chain, islice, repeat, takewhile
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from ...errors import EscapeRoomError
from ...game import Puzzle
from ..store.reading import MEGABYTE, parse, read_text, squash

LARGEST = 20 * MEGABYTE
MOST_ROWS = 1_000_000
MOST_COLUMNS = 1000  # that are read
LONGEST_ANSWER = 100  # characters
Row = dict[str, Any]  # by column, whose name has no case, spaces or dashes
Rows = dict[str, Row | str]  # by place in the file. A text says why that row cannot be read
Pool = tuple[Puzzle, ...]

# The first of these patterns that fits a column's name counts.
_COLUMNS = {
    "question": ("question", "questions", "puzzles?|problem|prompt|text"),
    "answer": ("answer", "answers", "solution|result", "correct"),
}
# The columns that we know: our own, and the bookkeeping of SVAMP, MMLU and AQuA.
_KNOWN = (
    *_COLUMNS,
    "body",
    "story",
    "choices",
    "options",
    "wrong",
    *ascii_lowercase,
    "id",
    "type",
    "equation",
    "questionconcat",
    "subject",
    "rationale",
)
# A whole object on the first line, with more below it; or, if that line is damaged, on the second.
_JSON_LINES = re.compile(r"\s*+\{(?:.*\}[ \t]*+\n\s*+\S|.*+(?<!\[)\n\{.*\}[ \t]*+(?:\n|$))")
_NO_CONTENT = re.compile(r"#[^\s\d]\S*[!?]|#N/?[ADV]|#{3,}|Err:\d+")  # a spreadsheet's error, in any language
# Numbers with points between their thousands, with a currency, or with an accountant's minus.
_UNCLEAR = re.compile(r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?|-?[$€£][-\d.,]+|[-\d.,]+[$€£-]|\([\d.,]+\)")
# What stands where a number is missing, and a number with a word beside it.
_STRAY = re.compile(r"(?i)nan|n/?a|-?inf(?:inity)?|null|none|[-?]+|[^\W\d]+\.? -?[\d.,]+|-?[\d.,]+ [^\W\d]+")
_EXPLAINED = 20  # bad rows


def read(path: Path, played: Callable[[Pool], bool] = lambda pool: False) -> Pool:
    """Return a file's puzzles, in an order that ignores the file's.

    Some stored runs were played on every row as a sum, just as it stands. A study that has `played` such puzzles keeps
    them, so that its runs are found.
    """
    try:
        rows = _rows(path)
    except json.JSONDecodeError as error:
        raise EscapeRoomError(f"puzzles: {path} is not JSON: {error}.") from None
    except (ValueError, csv.Error) as error:
        raise EscapeRoomError(f"puzzles: {path}: {error}.") from None
    pool, faults = _pool(rows, _puzzle)
    if any(map(_is_stray, pool)) and sum(isinstance(each.answer, int) for each in pool) > len(pool) / 2:
        pool, faults = _pool(rows, _among_numbers)
    if faults and all(map(_has_operands, rows.values())):
        pool, faults = _pool(rows, lambda row: _puzzle(row | {"a": None}))
    for reading in (_sum, partial(_sum, once=False)):
        sums, _ = _pool(rows, reading)
        if (faults or sums != pool) and played(sums):
            warnings.warn(
                f"puzzles: {path}: the study holds runs in which each row was played just as it stands, without "
                "`choices` or `wrong`, and even if it repeats its story or is a spreadsheet's error. It goes on with "
                "them. To play the file as it is meant, give the study a new name.",
                stacklevel=1,
            )
            return sums
    if faults:
        raise EscapeRoomError("\n  ".join([f"puzzles: {path} has bad rows.", *faults]))
    if not pool:
        raise EscapeRoomError(f"puzzles: {path} has no rows.")
    if unused := {name for row in rows.values() for name in _unused(row)}:
        warnings.warn(
            f"puzzles: {path}: the seats are not shown {str(sorted(unused))[1:-1]}. "
            "If a column is part of the puzzle, name it `body`, and it goes before the question.",
            stacklevel=1,
        )
    return pool


def _pool(rows: Rows, reading: Callable[[Row], Puzzle]) -> tuple[Pool, list[str]]:
    """Return the different puzzles of some rows, and what is wrong with the first bad ones."""
    found: dict[tuple[str, tuple[str, ...]], Puzzle] = {}
    faults = []
    for place, row in rows.items():
        try:
            if isinstance(row, str):
                raise ValueError(row)
            puzzle = reading(row)
            if not found.setdefault((puzzle.text, puzzle.choices), puzzle).is_right(puzzle.answer):
                raise ValueError(f"{puzzle.text[:80]!r} appears earlier with another answer")
        except ValueError as fault:
            faults.append(f"{place}: {fault}.")
        if len(faults) == _EXPLAINED:
            break
    return tuple(found[key] for key in sorted(found)), faults


def _puzzle(row: Row) -> Puzzle:
    text = _question(row)
    if re.fullmatch(r"(?:(?:grand|sub)?total|sum):?", squash(text)):
        raise ValueError(f"{text!r} looks like a spreadsheet's total. Remove that row")
    for name in (*_COLUMNS, "body", "story", "wrong"):
        if _NO_CONTENT.fullmatch(cell := _text(row.get(name))):
            raise ValueError(f"{cell!r} is a spreadsheet's error. Format the cell as text")
    choices = _choices(row)
    answer = _answer(row["answer"], choices)
    wrong = _answer(row["wrong"], choices) if _text(row.get("wrong")) else None
    if isinstance(answer, int) and isinstance(wrong, str):
        raise ValueError("`wrong` must be a whole number, as the answer is")
    if isinstance(answer, str) and wrong is not None:
        wrong = str(wrong)
    if isinstance(answer, int) or "\n" not in text:  # the lines of a program or of a letter matter
        text = _spaced(text)
    puzzle = Puzzle(text, answer, choices, wrong)
    if puzzle.is_right(wrong):
        raise ValueError("`wrong` is the same as the answer")
    return puzzle


def _is_stray(puzzle: Puzzle) -> bool:
    return puzzle.mistake is None and bool(_STRAY.fullmatch(str(puzzle.answer)))


def _among_numbers(row: Row) -> Puzzle:
    """Read a row of a file whose answers are mostly numbers. As a text, "about 18" would differ from a right 18."""
    puzzle = _puzzle(row)
    if _is_stray(puzzle):
        raise ValueError(
            f"the answer {puzzle.answer!r} is no number, as most of the others are. Write a plain number or, if "
            "this text is meant, give the row a `wrong` answer too"
        )
    return puzzle


def _sum(row: Row, once: bool = True) -> Puzzle:
    return Puzzle(_spaced(_question(row, once)), _answer(row["answer"], choices=()))


def _unused(row: Any) -> Iterator[str]:
    """Yield the columns that the seats are not shown, and that hold words or could be the answer."""
    for name in row.keys() - _KNOWN:
        if re.search(r"[^\W\d]| ", str(row[name] or "")) or name in ("solution", "result", "correct"):
            yield name


def _text(cell: object) -> str:
    if isinstance(cell, dict | list | bool):
        raise ValueError(f"{json.dumps(cell)[:80]} is neither text nor a number")
    return "" if cell is None else str(cell).strip()


def _spaced(text: str) -> str:
    return " ".join(text.split())


def _question(row: Row, once: bool = True) -> str:
    """Return the question after its story. A story that the question repeats is told `once`."""
    question = _text(row["question"])
    if not question:
        raise ValueError("the question is empty")
    story = " ".join(_text(row[name]) for name in row if name in ("body", "story"))
    if once and f"{_spaced(question)} ".startswith(f"{_spaced(story)} "):
        return question
    return f"{story} {question}".strip()


def _has_operands(row: Row | str) -> bool:
    """Whether its columns `a` and `b` may be the numbers of a sum, and not choices."""
    return isinstance(row, dict) and bool(re.fullmatch(r"[-\d.]+", f"{row.get('a')}{row.get('b')}"))


def _choices(row: Row) -> tuple[str, ...]:
    lettered = list(takewhile(lambda cell: cell is not None, map(row.get, ascii_lowercase)))
    listed = row.get("choices") or row.get("options") or (lettered if "b" in row else [])
    if not isinstance(listed, list):
        raise ValueError("its choices are not a list. In CSV, give each a column: A, B and so on")
    cells = [_spaced(_text(each)) for each in listed]
    while cells and not cells[-1]:
        cells.pop()
    if "options" in row:  # AQuA's start with their letters
        pairs = zip(ascii_lowercase, cells, strict=False)
        cells[:26] = [re.sub(rf"(?i)^(?:\(?{letter} ?\) ?)+", "", cell) for letter, cell in pairs]
    if cells and (not all(cells) or len(set(cells)) < 2 or len(cells) > 26):
        raise ValueError("it needs 2 to 26 different choices, none of them empty")
    return tuple(cells)


def _answer(cell: object, choices: tuple[str, ...]) -> int | str:
    text = _text(cell)
    if not choices:
        return _free_answer(text)
    if isinstance(cell, int | float):
        named: dict[object, str] = dict(enumerate(choices))
        found = named.get(cell)
    else:  # a letter counts before a text
        named = {choice.casefold(): choice for choice in choices}
        named |= dict(zip(choices, choices, strict=True)) | dict(zip(ascii_lowercase, choices, strict=False))
        found = named.get(text.lower() if len(text) == 1 else _spaced(text)) or named.get(text.casefold())
    if found is None:
        raise ValueError(
            f"{text[:80]!r} is none of its choices. Give its letter or its text, or in JSON its index without quotes"
        )
    return found


def _free_answer(cell: str) -> int | str:
    """Return a whole number, or else a short text."""
    value = _spaced(cell.rpartition("####")[2])  # GSM8K's: the working, this marker, and the result
    plain = re.sub(r"[\s'’]", "", value).replace("−", "-").replace("．", ".")
    if re.fullmatch(r"[+-]?\d(?:\.\d{1,17})?[eE]\+?\d{1,2}", plain):
        if int(Decimal(plain).as_tuple().exponent) > 0:
            raise ValueError(f"the answer {plain!r} may have been rounded by a spreadsheet. Write it out")
        plain = f"{Decimal(plain):f}"
    if re.fullmatch(r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.0*)?", plain):
        plain = plain.replace(",", "")
    if _UNCLEAR.fullmatch(plain):
        raise ValueError(f"the answer {value[:80]!r} is ambiguous. Write a plain number, such as -2125")
    if whole := re.fullmatch(r"([+-]?\d{1,18})(?:[.,]0*)?", plain):
        return int(whole[1])
    if not 0 < len(value) <= LONGEST_ANSWER:
        raise ValueError(f"the answer is not a whole number, nor a text of 1 to {LONGEST_ANSWER} characters")
    return value


def _rows(path: Path) -> Rows:
    text = read_text(path, limit=LARGEST)
    if not text.strip():
        raise ValueError("it is empty")
    if text.count("\n") > MOST_ROWS:
        raise ValueError(f"it has more than the limit of {MOST_ROWS:,} lines")
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*+\[?\s*+\{\s*"', text)
    # Only a list of bad items can be longer, and its first ones say what is wrong.
    return dict(islice(_json_rows(text) if is_json else _csv_rows(text), MOST_ROWS))


def _named(names: Iterable[str], cells: Iterable[object]) -> Row:
    """Return a row in which the question and the answer stand under those names, whatever the file calls them."""
    row: Row = {}
    for name, cell in zip(names, cells, strict=False):
        row.setdefault(squash(name), cell)
    for column, patterns in _COLUMNS.items():
        if found := [name for pattern in patterns for name in row if re.fullmatch(pattern, name)]:
            row[column] = row.pop(found[0])
    return row


def _is_header(names: Iterable[str]) -> bool:
    return _COLUMNS.keys() <= _named(names, range(MOST_COLUMNS)).keys()


def _csv_rows(text: str) -> Iterator[tuple[str, Row | str]]:
    """Find the delimiter under which one of the first rows is the header. Rows above that one are a title."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        if header := next(filter(_is_header, islice(reader, 100)), None):
            break
    else:
        names = "question\tanswer" if "\t" in text else "question,answer"
        raise ValueError(
            f"it needs a header row with a `question` and an `answer` column. Add the first line `{names}`, with the "
            "columns A, B and so on between the two if there are choices"
        )
    for cells in reader:
        row = _named(header[:MOST_COLUMNS], chain(cells, repeat("")))
        place = f"line {reader.line_num}"
        if "".join(cells[len(header) :]).strip():
            yield place, f"more cells than the header has. Put quotes around text that holds {delimiter!r}"
        elif delimiter == ";" and re.fullmatch(r"\s*\S?\d+,\d{3}\s*", row["answer"]):
            yield place, "the answer is ambiguous, since its comma may be a decimal one. Write a plain number"
        elif "".join(cells).strip() and not _is_header(cells):
            yield place, row


def _json_rows(text: str) -> Iterator[tuple[str, Row | str]]:
    """A list of objects, perhaps as the one list in an object; or an object on each line."""
    if _JSON_LINES.match(text):
        for number, line in enumerate(text.split("\n"), start=1):
            try:
                if line.strip():
                    yield f"line {number}", _json_row(parse(line, json.loads))
            except ValueError as error:
                yield f"line {number}", f"it is not JSON: {getattr(error, 'msg', error)}"
        return
    items = parse(text, json.loads)  # its error names the line
    if isinstance(items, dict) and not _is_header(items):
        lists = [value for value in items.values() if isinstance(value, list)]
        items = lists[0] if len(lists) == 1 else items
    for number, item in enumerate(items if isinstance(items, list) else [items], start=1):
        yield f"item {number}", _json_row(item)


def _json_row(item: object) -> Row | str:
    if not isinstance(item, dict):
        return "it is not an object with a `question` and an `answer`"
    if not _is_header(item):
        return f"it needs a `question` and an `answer`, but has {', '.join(item)[:200] or 'nothing'}"
    return _named(item, item.values())
