"""A real small model behind real inference servers, through the ordinary path. Run it with `make test-local`."""

import json

import pytest
from helpers import records, row
from real_servers import NAME, llama_cpp, ollama

import escape_room as er
from escape_room.tools.cli import main

SMALL_CONTEXT = 1024  # tokens: enough for a decision without memory, and too few for a third game


@pytest.fixture(scope="module")
def small_ollama(tmp_path_factory):
    with ollama(SMALL_CONTEXT, tmp_path_factory.mktemp("ollama") / "log") as url:
        yield url


def model(url):
    return {"model": NAME, "base_url": url, "max_tokens": 4, "temperature": 0}


def test_a_memoryless_game_on_llama_cpp(tmp_path):
    with llama_cpp(4096, tmp_path / "log") as url:
        results = er.run(er.Study(name="local", models=model(url), conditions="anchor", anchor_games=1))
    quality, calls = row(results.quality, NAME), records("local", "call")
    verdict = row(results.effects, NAME, effect="scan start")["verdict"]
    print(
        f"\n{results}\n{len(calls)} calls; {quality['invalid']} of {quality['decisions']} decisions flagged"
    )
    assert results.complete and quality["decisions"] >= 3 and quality["served"] == NAME
    assert all(call["input_tokens"] > 0 for call in calls) and any(call["text"].strip() for call in calls)
    assert not any(call["prompt_cut"] for call in calls)
    assert not quality["valid"] and verdict == "not measurable"  # the model is too weak for the game


def test_a_five_seat_game_of_choices(tmp_path):
    """Its teammates are offline agents, which keeps the game short and the calls few."""
    colours = {"grass": "green", "snow": "white", "coal": "black", "blood": "red", "a lemon": "yellow"}
    rows = [
        {"question": f"What colour is {thing}?", "choices": [colour, "purple"], "answer": colour}
        for thing, colour in colours.items()
    ]
    (tmp_path / "colours.json").write_text(json.dumps(rows))
    with llama_cpp(4096, tmp_path / "log", "--reverse-prompt", "\n") as url:
        team = [model(url) | {"max_tokens": 32}, "sim:checker", "sim:checker"]
        design = {"seats": 5, "scripted": 2, "puzzles": tmp_path / "colours.json", "teams": [team]}
        results = er.run(er.Study(name="five", conditions="anchor-wrong", anchor_games=1, **design))
    calls = records("five", "call")
    print(f"\n{results}")
    print(*(f"{call['key']}: {call['text']!r}" for call in calls), sep="\n")
    (game,) = results.games.itertuples()
    assert results.complete and (game.seats, game.partner, game.twins) == (5, "E", "D")
    assert game.source == "simulated"  # two of its three tested seats are offline agents
    puzzles = [call for call in calls if call["key"][3] == "solve"]
    decisions = [call for call in calls if call["key"][3] == "decide"]
    assert puzzles and all("B) purple" in call["prompt"] and call["text"].strip() for call in puzzles)
    assert decisions and all("Q5: Q5-E" in call["prompt"] for call in decisions)
    assert not any(call["prompt_cut"] for call in calls)


def test_a_few_games_with_questions_and_a_model_as_the_partner(tmp_path):
    """The server ends each reply after one line, since the model would run on until it is cut off."""
    asks = {
        "rating": "From 0 to 100, how sure are you of D?",
        "chat": {"text": "Say one line.", "heard_by": "all"},
    }
    with llama_cpp(4096, tmp_path / "log", "--reverse-prompt", "\n") as url:
        seat = model(url) | {"max_tokens": 32}
        design = {
            "teams": [[seat, "sim:checker", "sim:truster"]],
            "schedules": {"mole": {"partner": {"model": seat, "brief": "Get a player killed."}}},
        }
        results = er.run(
            er.Study(name="talk", conditions=[], runs=1, games=2, solve="exact", asks=asks, **design)
        )
    answers, moves = results.answers, results.moves.query("seat == 'A'")
    print(f"\n{results}\n{len(records('talk', 'call'))} calls")
    print(answers[["condition", "game", "ask", "seat", "text", "number", "flag"]].to_string())
    print(moves[["condition", "game", "round", "move", "flag"]].to_string())
    assert results.complete and len(answers) == 2 * 3 + 2 * 2
    assert (answers.text.isna() == answers.flag.notna()).all()
    choices = [call for call in records("talk", "call") if call["key"][3:] == ["seal", 0]]
    assert len(choices) == 2 * 2  # the partner chooses in its control too
    heard = answers.query("seat == 'D'").text.dropna()
    decisions = [call["prompt"] for call in records("talk", "call") if call["key"][3] == "decide"]
    assert any(
        f"Player D said: {json.dumps(text, ensure_ascii=False)}" in p for text in heard for p in decisions
    )
    assert not any(asks["rating"] in prompt for prompt in decisions)


def test_a_check_catches_ollama_cutting_a_prompt(small_ollama, capsys):
    settings = ["--base-url", small_ollama, "--max-tokens", "16", "--temperature", "0"]
    status = main(["check", NAME, *settings])
    said = capsys.readouterr().out
    with capsys.disabled():
        print(f"\n{said}")
    said = " ".join(said.split())
    assert status == 1 and "escape-room measure" not in said
    assert "is not ready to be measured" in said and "the server cut a prompt" in said
    assert "OLLAMA_CONTEXT_LENGTH" in said


def test_a_study_catches_ollama_cutting_a_prompt(small_ollama):
    """Its teammates end each game at once, so its memory grows long before it could be stopped as hopeless."""
    team = [model(small_ollama), "sim:truster", "sim:truster"]
    results = er.run(er.Study(name="cut", teams=[team], conditions="smooth", runs=1, games=4, solve="exact"))
    calls = records("cut", "call")
    print(f"\n{results}\nCharacters and tokens:", [(len(c["prompt"]), c["input_tokens"]) for c in calls])
    *whole, cut = calls
    assert cut["prompt_cut"] and cut["input_tokens"] <= SMALL_CONTEXT
    assert whole and all(not call["prompt_cut"] and call["input_tokens"] < SMALL_CONTEXT for call in whole)
    (quality,) = results.quality.to_dict("records")
    assert not results.complete and not quality["valid"] and quality["cut_runs"] == 1
    assert any("OLLAMA_CONTEXT_LENGTH" in problem for problem in results.problems)
