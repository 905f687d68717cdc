"""The application behind the stored databases. Their policies name this module, so it keeps its path."""

import json

from prebrief import Provider


class Stock(Provider):
    description = "Which parts are in stock"
    waits_on_io = True
    is_down = False

    def build(self, turn):
        if self.is_down:
            raise ConnectionError("the warehouse does not answer")
        return "Chains: 12. Brake pads: none."


def answer(call):
    """What the model says when it is asked for facts, a summary or a reply."""
    if "summary_so_far" in call.last_text:
        return "It came to this: " + max((each["text"] for each in json.loads(call.last_text)["messages"]), key=len)
    return "Noted." if "bike shop" in call.system else "[]"


def settings(model, webhook, *, policy=None, **changes):
    return {
        "offline": True,
        "reply": "llm",
        "llm": {"base_url": model.base_url, "model": "test-model", "extract_facts": True},
        "channels": {"hook": {"kind": "webhook", "url": webhook.url}},
        # The stored times are fixed, so the usual 30 days would expire every request.
        "retention": {"request_days": 1_000_000},
        "policy": {
            "budget": 1500,
            "persona": "You are the assistant of a bike shop.",
            "summary_writer": "model",
            "providers": {"stock": {"use": "tests.release.shop:Stock", "timeout": 60}},
        }
        | (policy or {}),
    } | changes
