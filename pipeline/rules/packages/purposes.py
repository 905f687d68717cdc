"""The built-in purposes, and the tier that each gives to each kind of item."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from prebrief.schemas.context import Tier
from prebrief.schemas.errors import InputError
from prebrief.schemas.package import PackItem, Purpose, plain_name

_ALWAYS: dict[Tier, str] = {
    1: "instructions decisions constraints artifact interfaces blockers",
    2: "findings patterns learnings feedback progress",
    3: "history rejected_options documents",
}
# What one purpose cannot do without still supports the others, so one file of items serves them all.
_BUILT_IN: dict[str, tuple[tuple[float, float, float], str]] = {
    "design": ((50, 30, 20), "requirements"),
    "implementation": ((60, 25, 15), "task acceptance_criteria tests"),
    "review": ((55, 30, 15), "diff requirements test_results"),
    "handoff": ((70, 20, 10), "position pending_work"),
    "subagent": ((65, 25, 10), "task expected_output"),
}
_OTHER_NAMES = {
    "current_artifact": "artifact",
    "artefact": "artifact",
    "recent_learning": "learnings",
    "long_document": "documents",
    "acceptance_criterion": "acceptance_criteria",
    "current_position": "position",
    "pending": "pending_work",
    "rejected": "rejected_options",
}
_BY_TIER = {1: "essential", 2: "supporting", 3: "reference"}


def find_purpose(name: str, own: Mapping[str, Purpose]) -> tuple[str, Purpose]:
    """The purpose's usual name, and the purpose with every kind that it knows."""
    names = {plain_name(known): known for known in (*_BUILT_IN, *own)}
    wanted = plain_name(name)
    if wanted not in names:
        raise InputError(
            f'There is no purpose "{name[:80]}".{_suggestion(wanted, names)} Choose one of '
            f"{', '.join(names.values())}, or add your own under [purposes] in the settings."
        )
    given = own.get(names[wanted], Purpose())
    split, essential = _BUILT_IN.get(wanted, (given.split, ""))
    kinds: dict[str, Tier] = {kind: tier for tier, listed in _ALWAYS.items() for kind in listed.split()}
    kinds |= {kind: 2 for _, listed in _BUILT_IN.values() for kind in listed.split()}
    kinds |= dict.fromkeys(essential.split(), 1)
    for kind, tier in given.kinds.items():
        kinds[_usual_name(kind, kinds)] = tier
    return names[wanted], Purpose(split=given.split if "split" in given.model_fields_set else split, kinds=kinds)


def place(item: PackItem, purpose: Purpose, label: str) -> tuple[Tier, str]:
    """An item's tier, and the name of the part that holds it."""
    kind = _usual_name(item.kind or "", purpose.kinds)
    if tier := item.tier or purpose.kinds.get(kind):
        return tier, kind or _BY_TIER[tier]
    raise InputError(
        f'{label}: there is no kind "{item.kind}".{_suggestion(kind, purpose.kinds)} Give the item a "tier", add the '
        f"kind under [purposes] in the settings, or choose one of {', '.join(sorted(purpose.kinds))}."
    )


def _usual_name(kind: str, known: Mapping[str, Tier]) -> str:
    """Singular and plural are the same kind. An unknown kind keeps its own name."""
    name = plain_name(kind)
    singular = name.removesuffix("s")
    spellings = (name, singular, f"{name}s", _OTHER_NAMES.get(singular, name))
    return next((spelling for spelling in spellings if spelling in known), name or (kind and "other"))


def _suggestion(name: str, known: Iterable[str]) -> str:
    return "".join(f' Did you mean "{close}"?' for close in get_close_matches(name, list(known), n=1, cutoff=0.75))
