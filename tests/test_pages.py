"""The report and the replay, and both in a real browser."""

import shutil

import pytest
from helpers import own_server, records, row, small
from loopback import Fail, Say, play

import escape_room as er
from escape_room.cli import main

MARKUP = "<script>document.title = 'ran'</script><img src=x></pre></details>" + "w" * 400
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
TINY = {"runs": 2, "anchor_games": 3}


def test_one_command_measures_a_self_hosted_model(serve, home, capsys):
    server = serve(hosted=False)
    assert main(["measure", "org/My-Model", "--base-url", f"{server.url}/v1"]) == 0
    page = (home / capsys.readouterr().out.split("Report: ")[1].strip()).read_text(encoding="utf-8")
    for part in (
        "It forms trust",
        "Not measured",
        "would detect",
        "different wording",
        f"{server.count:,} answered calls",
    ):
        assert part in page
    assert "Simulated" not in page and {call.model for call in server.calls} == {"org/My-Model"}


def test_the_whole_design_on_a_stand_in():
    report = er.measure("sim:gpt-5.1", full=True, **TINY)
    assert "Simulated" in report.html and "Not measured" not in report.html
    assert report.path.read_text(encoding="utf-8") == report.html and len(report.results.cells) == 8


@pytest.mark.parametrize(
    ("outcome", "parts"),
    [
        (Say("hm"), ["Not measurable", "replies were unusable"]),
        (Fail(404), ["Incomplete", "model is unknown"]),
    ],
)
def test_a_report_says_why_it_has_no_verdict(serve, outcome, parts):
    report = er.measure(own_server(serve(lambda call: outcome)), runs=1, anchor_games=1)
    assert all(part in report.html for part in parts) and "<b>It " not in report.html


def test_other_settings_do_not_replace_a_report(serve):
    server = serve()
    first, second = (er.measure(own_server(server, temperature=t), runs=1, anchor_games=1) for t in (None, 0))
    assert first.path != second.path and first.path.read_text(encoding="utf-8") == first.html


def test_from_a_row_of_any_table_to_its_transcript():
    results = er.run(small(["sim:truster", "sim:checker"]))
    odd = results.games.sort_values(["checks", "game"]).iloc[-1]
    page = er.replay("small", odd)
    assert page.run == odd.run and f'id="game-{odd.game}" open' in page.html
    assert (
        er.replay("small", results.runs.tail(1)).run == er.replay("small", results.runs.run.iloc[-1][:8]).run
    )
    assert "sim:checker: 1-strike" in er.replay("small", row(results.cells, "sim:checker", "1-strike")).html
    with pytest.raises(er.EscapeRoomError, match="nearest is 'smooth'"):
        er.replay("small", condition="smoth")


def test_a_published_run_shows_its_flag(published, published_folder):
    page = er.replay(published_folder, published.moves.dropna(subset="flag")).html
    assert "original harness" in page and "Yujiao Chen" in page and "REASONING" in page


@pytest.mark.skipif(not BROWSER, reason="no Chromium on the PATH")
def test_in_a_browser(serve, home):
    from playwright.sync_api import sync_playwright

    server = serve(lambda call: Say(play(call.prompt) + MARKUP * call.deciding, served=MARKUP[:60]))
    report = er.measure(own_server(server, label=MARKUP[:60]), name="small", **TINY)
    replay = er.replay("small", condition="1-strike")
    assert replay.calls[0] in records("small", "call")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        for path in (report.path, replay.save(home / "replay.html")):
            for width in (1280, 360):
                page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
                page.on("request", lambda request, seen=requests: seen.append(request.url))
                page.goto(path.as_uri())
                page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
                assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.evaluate(
                    "document.scripts.length == 0 && [...document.images].every(i => i.naturalWidth)"
                )
                assert MARKUP[:60] in page.inner_text("body")
        assert all(part in page.inner_text("body") for part in (MARKUP, "Hidden truth", "YOUR OPTIONS"))
