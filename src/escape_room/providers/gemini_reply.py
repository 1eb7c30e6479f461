"""A Gemini response, as either of Google's SDKs gives it in a dict."""

from typing import Any

from .base import Fault, Reply, Stop, count

_STOPS: dict[str, Stop] = {"STOP": "end", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_BROKEN_OFF = ("FINISH_REASON_UNSPECIFIED", "OTHER", "MALFORMED_RESPONSE")


def read_reply(data: dict[str, Any]) -> Reply:
    candidate = (data.get("candidates") or [{}])[0]
    blocked = data.get("prompt_feedback", {}).get("block_reason", "BLOCK_REASON_UNSPECIFIED")
    reason = candidate.get("finish_reason", _BROKEN_OFF[0])
    if blocked != "BLOCK_REASON_UNSPECIFIED":
        reason = f"PROMPT_{blocked}"
    if reason in _BROKEN_OFF:
        raise Fault(f"the server broke off the reply ({reason})")
    parts = candidate.get("content", {}).get("parts", [])
    usage = data.get("usage_metadata")
    prompt, total = count(usage, "prompt_token_count"), count(usage, "total_token_count")
    output = count(usage, "candidates_token_count", "thoughts_token_count")
    if prompt and total:  # the legacy SDK drops the count of thought tokens
        output = max(output or 0, total - prompt)
    return Reply(
        "".join(part.get("text", "") for part in parts if not part.get("thought")),
        _STOPS.get(reason, "refused"),
        reason,
        data.get("model_version") or None,
        prompt,
        count(usage, "cached_content_token_count") or 0,
        output,
    )
