"""Damaged, copied and conflicting journals, and runs that another host answered."""

import os
import shutil

import pytest
from helpers import REPOSITORY, journals, small

import escape_room as er
from escape_room.tools.collect.matching import match
from escape_room.tools.collect.runner import Limits, collect
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.store.spending import spending

STUDY = small("openai:gpt-5.1", conditions="smooth", runs=1, games=4)


def play(study=STUDY, budget=10):
    return collect(study, match(study).cells, Limits(budget=budget), quiet=True)


@pytest.fixture
def stored(serve):
    server = serve()
    assert play() == []
    server.count = 0
    (path,) = workspace.raw("small").glob("*.jsonl")
    return server, path


def game_2(change):
    def damage(data):
        (line,) = (each for each in data.splitlines(True) if each.startswith(b'{"type":"game","game":2'))
        return data.replace(line, change(line))

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        game_2(lambda line: bytes(len(line))),
        game_2(lambda line: b""),
        game_2(lambda line: line.replace(b'"drawn":"', b'"drawn":"X')),
        game_2(lambda line: line.replace(b'"recalls"', b'"recalms"')),
        lambda data: data.replace(b'"usd"', b'"usf"', 1),
        lambda data: data.replace(b'"coins":4', b'"coins":5', 1),
        lambda data: data.partition(b"\n")[2],
        lambda data: data + data,
    ],
)
def test_a_damaged_run_is_named_and_left_alone(stored, damage):
    server, path = stored
    path.write_bytes(damage(path.read_bytes()))
    before = journals("small")
    (problem,) = play()
    assert f"{path.name} is damaged" in problem and "move it out" in problem
    assert journals("small") == before and not server.count
    assert not RunFolder(path.parent).journal(path.stem).complete


def test_a_kill_at_any_byte_is_no_damage(stored):
    _, path = stored
    data = path.read_bytes()
    last = data.rindex(b'{"type":"game"')
    for end in range(last + 1, last + 500, 7):  # as an earlier release went on after it
        path.write_bytes(data[:end] + b"\n" + data[last:])
        assert RunFolder(path.parent).journal(path.stem).complete, data[last:end]
    path.write_bytes(data[: last + 9] + bytes(50))
    assert play() == [] and RunFolder(path.parent).journal(path.stem).complete


def test_a_copy_counts_once_and_a_stray_file_is_named(stored):
    server, path = stored
    data, paid = path.read_bytes(), spending(RunFolder(path.parent).journal(path.stem).traffic)
    path.with_name(f"{path.stem} (conflicted copy).jsonl").write_bytes(data)
    path.write_bytes(data[: len(data) // 2])
    path.with_name("notes.jsonl").write_text('{"type": "note"}\n')
    shelf = RunFolder(path.parent)
    (journal,) = shelf.journals()
    assert journal.complete and spending(journal.traffic) == paid
    assert "notes.jsonl is not a journal" in shelf.problems[0] and "counts once" in shelf.problems[1]
    assert play() == shelf.problems and not server.count


def test_two_plays_of_one_run_conflict(stored):
    server, path = stored
    first = path.read_bytes()
    path.unlink()
    play()
    path.with_name("laptop.jsonl").write_bytes(first)
    assert "different plays of one run" in play()[0]
    journal = RunFolder(path.parent).journal(path.stem)
    assert not journal.complete and spending(journal.traffic).calls == 2 * server.count


def test_prompts_stay_on_disk_until_they_are_asked_for(stored):
    server, path = stored
    journal = RunFolder(path.parent).journal(path.stem)
    assert "YOUR OPTIONS" not in repr(journal)
    assert sorted(call.prompt for call in journal.calls) == sorted(call.prompt for call in server.calls)


def test_another_hosts_runs_are_never_taken_unasked(stored, serve):
    old, new = stored[0].url.removeprefix("http://"), serve()
    more = STUDY.changed(runs=2)
    for study in (STUDY, more):
        with pytest.raises(er.EscapeRoomError, match=f"ESCAPE_ROOM_SAME_HOSTS={old}"):
            play(study)
        assert old in play(study, budget=0)[0]
    key = os.environ.pop("OPENAI_API_KEY")
    assert old in play(budget=None)[0] and not new.count
    os.environ |= {"OPENAI_API_KEY": key, "ESCAPE_ROOM_SAME_HOSTS": old}
    assert play(more) == [] and new.count


def test_finished_runs_of_revision_0_get_a_warning_but_are_not_mixed(serve):
    serve()
    shutil.copytree(REPOSITORY / "tests" / "stored" / "format-1", workspace.raw("stored"))
    study = er.load_study(workspace.raw("stored") / "stored.toml")
    assert "answered by 127.0.0.1:39745" in play(study)[0]
    with pytest.raises(er.EscapeRoomError, match="another name"):
        play(study.changed(runs=2))
