"""The words of a persona, in each of its forms."""

from prebrief.schemas.decision import Form
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.providers import Persona

_NEAREST: dict[Form, tuple[Form, ...]] = {
    "minimal": ("minimal", "core", "full"),
    "core": ("core", "full", "minimal"),
    "full": ("full", "core", "minimal"),
}


def persona_text(persona: str | Persona, form: Form) -> str:
    if isinstance(persona, str):
        return persona.strip()
    lines = [next((text for name in _NEAREST[form] if (text := getattr(persona, name).strip())), "")]
    if form != "minimal" and persona.focus:
        lines.append("Focus on: " + "; ".join(persona.focus) + ".")
    if form != "minimal" and persona.defaults:
        lines.append("Defaults: " + "; ".join(f"{name}: {value}" for name, value in persona.defaults.items()) + ".")
    return "\n".join(filter(None, lines))


def longest_identity(policy: Policy) -> str:
    """The most that rules and persona can take, whichever persona a conversation has."""
    longest = max((persona_text(each, "full") for each in (policy.persona, *policy.personas.values())), key=len)
    return "\n".join([*policy.rules, longest])
