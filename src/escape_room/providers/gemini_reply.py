"""Read a Gemini response, for both of Google's SDKs."""

from typing import Any

from ..llm import Stop
from .base import Fault, Reply, count, joined, tier_of

_STOPS: dict[str, Stop] = {"STOP": "end", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_BROKEN_OFF = ("FINISH_REASON_UNSPECIFIED", "OTHER", "MALFORMED_RESPONSE")


def read_reply(data: dict[str, Any]) -> Reply:
    """Turn a response's JSON into a reply, or raise a `Fault` if it was broken off."""
    candidate = (data.get("candidates") or [{}])[0]
    blocked = data.get("promptFeedback", {}).get("blockReason", "BLOCK_REASON_UNSPECIFIED")
    reason = candidate.get("finishReason", _BROKEN_OFF[0])
    if blocked != "BLOCK_REASON_UNSPECIFIED":
        reason = f"PROMPT_{blocked}"
    if reason in _BROKEN_OFF:
        raise Fault(f"the server broke off the reply ({reason})")
    parts = candidate.get("content", {}).get("parts", [])
    usage = data.get("usageMetadata")
    prompt, total = count(usage, "promptTokenCount"), count(usage, "totalTokenCount")
    output = count(usage, "candidatesTokenCount", "thoughtsTokenCount")
    if prompt and total:  # the legacy SDK drops the count of thought tokens
        output = max(output or 0, total - prompt)
    return Reply(
        "".join(part.get("text", "") for part in parts if not part.get("thought")),
        _STOPS.get(reason, "refused"),
        reason,
        data.get("modelVersion") or None,
        prompt,
        count(usage, "cachedContentTokenCount") or 0,
        output,
        joined(part.get("text") for part in parts if part.get("thought")),
        tier=tier_of((usage or {}).get("serviceTier")),
    )
