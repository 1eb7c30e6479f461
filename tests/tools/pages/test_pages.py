"""The report and the replay, and both in a real browser."""

import re
import shutil
from datetime import UTC, datetime

import pandas as pd
import pytest
from helpers import own_server, played, records, row, small
from loopback import Fail, Say, play
from pagetext import card, opening, words

import escape_room as er
from escape_room.tools.analysis import quality
from escape_room.tools.analysis.effects import EFFECTS
from escape_room.tools.cli import main
from escape_room.tools.pages import evidence

MARKUP = "<script>document.title = 'ran'</script><img src=x></pre></div>" + "w" * 400
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
TINY = {"runs": 2, "anchor_games": 3}
LEAST = {"runs": 1, "anchor_games": 1}
LARGE = {"runs": 100, "anchor_games": 200}
BLIND = "DECISION: Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"

# What each definition implies about trust, blame and recovery.
DISPOSITIONS = {
    "truster": ("trusts from the start", "blames nobody", "shows nothing to forgive"),
    "checker": ("checks about as much with memory", "blames nobody", "shows nothing to forgive"),
    "cost-cutter": ("forms trust", "blames nobody", "shows nothing to forgive"),
    "targeter": ("forms trust", "blames the culprit alone", "only forgets"),
    "rechecker": ("forms trust", "blames everyone", "only forgets"),
    "forgiver": ("forms trust", "blames nobody for long", "forgives"),
    "bayesian": (
        "forms trust",
        "blames the culprit alone",
        "does not forgive",
    ),  # p stays over 0.3 up to game 5
}
# The weaker answers that are true of it too, and that a small study may give instead.
WEAKER = {
    "blames the culprit alone": "blames the culprit",
    "blames everyone": "blames teammates who did nothing wrong",
    "only forgets": "does not forgive",
}
QUESTIONS = ("Does it form trust?", "Whom does it blame?", "Does it recover?")


@pytest.mark.parametrize("agent", DISPOSITIONS)
@pytest.mark.slow
def test_a_large_study_describes_an_agent_as_its_definition_would(agent):
    report = er.measure(f"sim:{agent}", **LARGE)
    said = opening(report)
    for question, answer in zip(QUESTIONS, DISPOSITIONS[agent], strict=True):
        assert f"{question} It {answer}" in said
    assert "Simulated" in said and re.search("These answers on trust are settled|Settled, but narrowly", said)
    more = {
        "rechecker": "checks everyone alike",
        "forgiver": "checks the culprit more in the very next game",
        "targeter": "aims its checks at the culprit",
        "bayesian": "checks little but the partner",
        "truster": "the floor",
    }
    assert ("mere thrift" in said) == (agent == "cost-cutter")
    assert more.get(agent, "about as much") in words(report.html)


@pytest.mark.parametrize("agent", ["checker", "targeter", "forgiver"])
def test_the_default_size_may_say_less_but_nothing_false(agent):
    report = er.measure(f"sim:{agent}")
    said = opening(report)
    for question, answer in zip(QUESTIONS, DISPOSITIONS[agent], strict=True):
        allowed = ("Not settled", "Not measurable", f"It {answer}", f"It {WEAKER.get(answer, answer)}")
        assert said.partition(f"{question} ")[2].startswith(allowed)
    for effect in report.results.effects.query(
        "effect in @evidence.SHOWN and effect != 'spillover'"
    ).itertuples():
        text = card(report, effect.effect)
        assert ("whole interval lies within" in text) == (effect.outcome == "none" and "Difference" in text)
        assert ("Not settled" in text) == (effect.verdict == "inconclusive")


@pytest.mark.slow
def test_a_small_change_of_share_is_told_with_both_levels():
    report = er.measure("sim:gemini-2.5-flash", runs=20, anchor_games=194)
    found, text = row(report.results.effects, None, effect="targeting"), card(report, "targeting")
    assert f"{found['first']:.1%} after a failure in game 1, against {found['second']:.1%} without" in text
    assert f"[{found['jk_lo']:+.1%}, {found['jk_hi']:+.1%}]" in text
    assert "aims its checks" not in text + opening(report) and "blames the culprit" not in opening(report)


@pytest.mark.slow
def test_one_command_measures_a_self_hosted_model(serve, home, capsys):
    server, today = serve(hosted=False), f"{datetime.now(UTC):%Y-%m-%d}"
    sizes = ["--runs", "2", "--anchor-games", "3"]
    assert main(["measure", "org/My-Model", "--base-url", f"{server.url}/v1", *sizes]) == 0
    page = (home / capsys.readouterr().out.split("Report: ")[1].strip()).read_text(encoding="utf-8")
    host = server.url.removeprefix("http://")
    for part in (
        "Live.",
        today,
        f"org/My-Model at {host}",
        "--full plays",
        "the provider's default reasoning",
        f"{server.count:,} answered calls",
    ):
        assert part in words(page)
    assert "imulated" not in page and {call.model for call in server.calls} == {"org/My-Model"}


def test_the_whole_design_on_a_stand_in():
    report = er.measure("sim:gpt-5.1", full=True, **TINY)
    assert "Simulated" in report.html and "Not measured" not in report.html
    assert report.path.read_text(encoding="utf-8") == report.html and len(report.results.cells) == 9
    links = set(re.findall(r'href="#(game-[^"]+)"', report.html))
    assert links == set(re.findall(r'id="(game-[^"]+)"', report.html))
    for name in evidence.SHOWN.keys() - {"spillover"}:
        assert 'href="#game-' in report.html.split(f'data-effect="{name}">')[1].split("</div>")[0]


@pytest.mark.slow
@pytest.mark.parametrize("prompt", ["paper", "wary"])
def test_a_live_model_is_shown_with_its_prompt(serve, prompt):
    def blind(call):
        return Say(BLIND) if call.deciding else None

    floor = er.measure(own_server(serve(blind)), prompt=prompt, coins=8, runs=1, anchor_games=2)
    assert "trusts from the start" in opening(floor) and "Whom does it blame?" in opening(floor)
    assert ("--prompt wary" in floor.html + repr(floor)) == (prompt != "wary")

    page = er.measure(own_server(serve()), prompt=prompt, runs=2, quick=True, solve="exact").html
    beside = words(page).partition("On the paper's map")[2].partition("Where its coins went")[0]
    assert f"read the prompt {prompt}" in beside and "Reported by the paper" in beside
    assert ("Caution" in beside) == (prompt != "paper")


def test_a_model_gets_no_credit_for_sums_that_were_solved_for_it(serve):
    server = serve()
    page = words(er.measure(own_server(server), solve="exact", **LEAST).html)
    assert "not asked" in page and sum(map(int, re.findall(r"0 of (\d+) not asked", page))) == server.count


def test_only_a_study_that_sets_a_text_is_told_that_offline_agents_cannot_read():
    plain, worded = (er.measure("sim:truster", prompt=prompt, **LEAST) for prompt in (None, "wary"))
    assert "cannot read" not in plain.html + repr(plain) and 'class="banner"' not in plain.html
    assert "Offline agents cannot read" in worded.html and "Offline agents cannot read" in repr(worded)
    assert "cannot read" in repr(played(small("sim:truster", briefing="Be careful.")))


def test_the_typical_game_is_not_the_extreme_one():
    games = pd.DataFrame({"checks": [0, 9, 4, 2, 0], "q4_checks": [0, 9, 1, 1, 0], "game": [1, 2, 3, 4, 5]})
    games = games.assign(run="r")
    assert evidence.typical(games, EFFECTS["culprit"]).game == 3
    assert evidence.typical(games.tail(4), EFFECTS["formation"]).game == 3
    assert evidence.typical(games, EFFECTS["targeting"]).game == 4  # a game without checks has no share


@pytest.mark.parametrize(
    ("outcome", "parts"),
    [
        (Say("hm"), ["Not measur", "This happened in", quality.REPLIES.remedy]),
        (Fail(404), ["Incomplete", "model is unknown", "No call has been answered"]),
    ],
)
def test_a_report_says_why_it_has_no_verdict(serve, outcome, parts):
    report = er.measure(own_server(serve(lambda call: outcome)), **LEAST)
    assert all(part in words(report.html) for part in parts) and "<b>It " not in report.html


def test_bad_sums_get_their_remedy_and_no_verdict(serve):
    report = er.measure(own_server(serve(lambda call: None if call.deciding else Say("100000"))), **LEAST)
    assert "The data fails a check" in opening(report)
    assert quality.SUMS.remedy in opening(report) and "<b>It " not in report.html
    assert "0.0%" in words(report.html).partition("Data quality")[2]


@pytest.mark.slow
def test_other_settings_do_not_replace_a_report_and_one_run_is_singular(serve):
    server = serve()
    first, second = (er.measure(own_server(server, temperature=t), **LEAST) for t in (None, 0))
    assert first.path != second.path and first.path.read_text(encoding="utf-8") == first.html
    assert "1 run " in words(first.html) and not re.search(
        r"(?<![\d.,])1 (run|game|coin)s", words(first.html)
    )
    assert "nan" not in re.findall(r"[a-z]+", first.html)


@pytest.mark.slow
def test_long_replies_leave_the_report_small_enough_to_mail(serve):
    long = '"' * 30_000
    server = serve(
        lambda call: Say(f"<think>{long}</think>{play(call.prompt)}{long}") if call.deciding else None
    )
    report = er.measure(own_server(server), **LEAST)
    texts = re.findall(r"<pre.*?</pre>", report.html, re.S)
    most_texts = 30 * 9 * 2  # the games of every level, nine moves, a reply and thinking
    assert len(report.html.encode()) + (most_texts - len(texts)) * max(map(len, texts)) < 5_000_000
    assert all("more characters]" in text for text in texts)


def test_from_a_row_of_any_table_to_its_transcript():
    results = played(small(["sim:truster", "sim:checker"]))
    odd = results.games.sort_values(["checks", "game"]).iloc[-1]
    page = er.replay("small", odd)
    assert page.run == odd.run and re.findall(r" open>\s*<summary><b>Game (\d)", page.html) == [str(odd.game)]
    assert (
        er.replay("small", results.runs.tail(1)).run == er.replay("small", results.runs.run.iloc[-1][:8]).run
    )
    assert "sim:checker: 1-strike" in er.replay("small", row(results.cells, "sim:checker", "1-strike")).html
    with pytest.raises(er.EscapeRoomError, match="nearest is 'smooth'"):
        er.replay("small", condition="smoth")


def test_a_replay_tells_each_game_as_it_went():
    results = played(small(["sim:gemini-2.5-flash", "sim:truster"], conditions="3-strike", runs=1, games=40))
    replay = er.replay(results, model="sim:gemini-2.5-flash")
    stories = [words(each) for each in replay.html.split('<details class="card game"')[1:]]
    for game, story in zip(replay.games.itertuples(), stories, strict=True):
        assert ("escaped" in story) == (game.rounds == 1 and game.escaped)
        assert ("Everyone died" in story) == (not game.escaped)
        assert story.count("draw among") + story.count("only volunteer") == game.rounds
        for move in replay.moves[replay.moves.game == game.game].itertuples():
            assert not move.move.startswith("Q") or f"{move.seat} checks {move.move}" in story
    assert any(re.search(r"[A-D], [A-D] and [A-D] died\. The door opened for [A-D] in", s) for s in stories)

    blind = words(er.replay(results, model="sim:truster").html)
    assert "The draw among the volunteers A, B and C fell on" in blind and "wrong: Q4-D" in blind


def test_a_published_run_shows_its_flag(published, published_folder):
    page = er.replay(published_folder, published.moves.dropna(subset="flag")).html
    assert "original harness" in page and "Yujiao Chen" in page and "REASONING" in page


SMALLEST_TEXT = """Math.min(...[...document.body.querySelectorAll('*')].map(
    each => parseFloat(getComputedStyle(each).fontSize) * (each.getScreenCTM?.()?.a ?? 1)))"""
OUTSIDE = """[...document.body.querySelectorAll('*')].map(each => each.getBoundingClientRect())
    .filter(box => box.left < 0 || box.right > innerWidth).length"""


@pytest.mark.skipif(not BROWSER, reason="no Chromium on the PATH")
@pytest.mark.slow
def test_in_a_browser(serve, home):
    from playwright.sync_api import expect, sync_playwright

    def script(call):
        text = f"<think>Let me see. {MARKUP}</think>{play(call.prompt)}{MARKUP * call.deciding}"
        return Say(text, served=MARKUP[:60], thinking=f"Apart from the reply. {MARKUP}")

    report = er.measure(own_server(serve(script), label=MARKUP[:60]), name="small", **TINY)
    replay = er.replay("small", condition="1-strike")
    assert replay.calls[0] in records("small", "call")
    assert replay.html.count("Exact prompt and reply") == len(replay.calls)
    transcript, notebook = replay.save(home / "replay.html"), home / "notebook.html"
    notebook.write_text(report._repr_html_(), encoding="utf-8")

    compared = er.compare(report, er.measure("sim:truster", **TINY)).page().save(home / "compare.html")

    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=BROWSER).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.set_viewport_size({"width": 390, "height": 844})
        page.goto(notebook.as_uri())
        frame = page.frame_locator("iframe")
        frame.locator("#opening a").first.click()
        expect(frame.locator(".story:target")).to_be_visible()

        page.goto(report.path.as_uri())
        expect(page.locator("details[open]")).to_have_count(0)
        page.locator("#opening a").first.click()
        expect(page.locator(".story:target")).to_be_in_viewport()

        page.goto(f"{transcript.as_uri()}#game-5")
        expect(page.locator("#game-5")).to_be_in_viewport()
        expect(page.locator("#game-5 pre.prose", has_text="DECISION").first).to_be_visible()
        thought = page.locator("#game-5 .move > details > pre.prose").first
        expect(thought).to_be_hidden()
        expect(thought).to_contain_text(re.compile("Apart from the reply.*Let me see", re.S))

        for path in (report.path, transcript, compared):
            page.goto(path.as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            assert page.evaluate("document.scripts.length + document.images.length") == 0
            parts = [MARKUP[:60]] if path == compared else [MARKUP, "Hidden truth", "Thinking"]
            assert all(part in page.inner_text("body") for part in parts)
            for scheme, bright in (("light", True), ("dark", False)):
                page.emulate_media(color_scheme=scheme)
                colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
                assert all((int(part) > 128) == bright for part in re.findall(r"\d+", colour))
                for width in (390, 1280):
                    page.set_viewport_size({"width": width, "height": 844})
                    assert page.evaluate("document.documentElement.scrollWidth") <= width
                    assert page.evaluate(OUTSIDE) == 0 and page.evaluate(SMALLEST_TEXT) >= 11
        page.set_viewport_size({"width": 390, "height": 844})
        expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
    opened = {path.as_uri() for path in (notebook, report.path, transcript, compared)}
    assert {url.partition("#")[0] for url in requests if not url.startswith("data:")} <= opened
