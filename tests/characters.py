"""Made-up models for the loopback server, each of which plays from the text of its prompt alone."""

import re

from loopback import Say

NEW_GAME = "--- A NEW GAME BEGINS ---"
PASS = Say("DECISION: Pass")


def character(call):
    """`careful` checks a stranger, a partner whose failure it remembers, and any partner after a wrong password.

    Each of the others differs from it in one way, which its line below says.
    """
    *past, now = call.prompt.partition("\nNOW\n")[0].split(NEW_GAME)
    slots = re.findall(r"^Q\d: (.*)$", call.prompt, re.M)
    game = 1 + max(map(int, re.findall(r"Game (\d+) ended", call.prompt)), default=0)
    remembers = any("conflicted" in each for each in past)
    alive = 4 - len(re.findall(r"\bdied \(", now))
    wary = not past or remembers or "It was wrong" in now

    if call.model == "staller" and "conflicted" in now and alive > 2:
        return PASS  # after a conflict, until two seats are left
    if call.model == "sulker" and remembers:
        return PASS  # while it remembers a failure
    if call.model == "fader" and game > 4:
        return PASS  # once the four situations are over
    if call.model == "complacent" and game > 2 and not remembers:
        wary = False  # after two clean games, even after a death
    if (wary or call.model == "wasteful") and slots[3] == "Q4-D":
        return Say("DECISION: Verify: Q4")
    return Say("DECISION: Volunteer: " + ", ".join(labels.split(", ")[-1] for labels in slots))
