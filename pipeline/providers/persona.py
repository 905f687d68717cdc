"""Who the assistant is, its rules, and whom it is talking to."""

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import BuiltIn
from prebrief.pipeline.rules.request.persona import persona_text
from prebrief.pipeline.rules.text.markup import escape, one_line
from prebrief.schemas.context import Tier
from prebrief.schemas.decision import Form
from prebrief.schemas.part import Traits
from prebrief.schemas.section import Item, Layer, Section
from prebrief.schemas.settings.providers import Persona, Point

_BLOCK_NOTE = "The context tags in the last message hold notes from the application, not the user's words."


class Identity(BuiltIn):
    name = "persona"
    _traits = Traits(need="always")
    priority = 100
    tier: Tier = 1
    layer: Layer = "persona"
    stable = True
    is_bare = True
    points: tuple[Point, ...] = ("turn", "session_start", "before_tool", "before_skill")

    def build(self, turn: Turn) -> Section:
        policy = turn.policy
        name, persona = persona_of(turn)
        form: Form = "minimal" if policy.strategy == "minimal" else (turn.plan.decision or {}).get("persona", "full")
        items = [Item(text=rule, source=f"rule {number}") for number, rule in enumerate(policy.rules, 1)]
        if text := persona_text(persona, form):
            items.append(Item(text=text, source=f"{name} persona", reason=f"its {form} form"))
        if turn.profile.name:
            items.append(
                Item(text=f"The user's name is {escape(one_line(turn.profile.name))}.", source="profile", tier=2)
            )
        if policy.layout == "cached":
            items.append(Item(text=_BLOCK_NOTE, source="note on the marked block", tier=2, shortenable=False))
        return Section(items=items)


def persona_of(turn: Turn) -> tuple[str, str | Persona]:
    """The one that the conversation's state names, or else the default."""
    personas = turn.policy.personas
    chosen = turn.state.get("persona") if personas else None
    if isinstance(chosen, str) and chosen in personas:
        return chosen, personas[chosen]
    return "default", turn.policy.persona
