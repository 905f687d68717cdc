"""What a model's name says about the rules that it follows."""

import re
from functools import cache
from typing import NamedTuple


class Model(NamedTuple):
    vendor: str
    """openai, anthropic, deepseek, gemini, mistral, or "compatible" for any other name."""
    version: tuple = ()
    family: str = ""

    @property
    def caches_at_breakpoints(self):
        return self.vendor == "openai" and self.version >= (5, 6)

    @property
    def binds_thinking(self):
        return self.vendor == "anthropic" and self.version >= ((5, 1) if self.family in ("fable", "mythos") else (5, 5))


@cache
def model_named(api, name):
    if api == "anthropic":
        if found := re.match(r"claude-([a-z]+)-(\d+)(?:-(\d\d?)\b)?", name):
            return Model("anthropic", (int(found[2]), int(found[3] or 0)), found[1])
    elif found := re.match(r"gpt-(\d+)(?:\.(\d+))?(?:-([a-z]+))?", name):
        return Model("openai", (int(found[1]), int(found[2] or 0)), found[3] or "")
    elif re.match(r"o\d", name):
        # The o-series follows the rules of GPT-5.
        return Model("openai", (5, 0))
    elif api == "openai" and (found := re.match(r"deepseek|gemini|mistral", name)):
        return Model(found[0])
    return Model("compatible")
