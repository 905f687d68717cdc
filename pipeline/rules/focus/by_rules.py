"""The first pass of the focused strategy, by rules: what kind of response a message asks for, and what that needs."""

import re
from collections.abc import Iterable, Mapping, Sequence

from prebrief.pipeline.rules.documents.ranking import asked_in
from prebrief.pipeline.rules.recall.english import SMALL_TALK
from prebrief.pipeline.rules.recall.terms import terms, words
from prebrief.pipeline.rules.text.sentences import ends, is_question, plain
from prebrief.schemas.decision import Call, Catalogue, Decision, Form, Kind, Offer
from prebrief.schemas.event import Message

_HISTORY: dict[Kind, int | None] = {"small_talk": 2, "answer": 6, "task": 12, "recap": None}
_SAID: dict[Kind, str] = {
    "small_talk": "Small talk",
    "answer": "A question or a remark",
    "task": "A task",
    "recap": "About the conversation so far",
}
_LONG_WORDS = 80
_RECAP = re.compile(
    r"\b(?:recap|so far|(?:summari[sz]e|sum up|summary of) (?:our|this|what|everything|all|the (?:chat|conversation))"
    r"|(?:what|where) (?:did|have|had|were) we|we(?:'ve| have)? (?:discussed|agreed|decided|talked about)"
    r"|you (?:said|told me|mentioned|suggested)|(?:our|this) (?:whole |entire )?(?:chat|conversation))\b"
)
_PLEASANTRY = re.compile(
    r"\bhow(?: are|'re| r) (?:you|u|things)(?: doing)?(?: today)?|\bhow's (?:it going|your day)|\btake care\b"
    r"|\bhave an? \w+ (?:day|week|weekend|night|evening|one)\b|\bgood (?:afternoon|day)\b"
    r"|\b(?:give me|just|wait|one) (?:a )?(?:sec|second|moment|minute)\b|\bfor (?:your|the) help\b"
)
_TASK = re.compile(
    r"(?:^|[.!?]\s+|\b(?:please|(?:can|could|would) you|help me|i (?:want|need|'d like) to)\s+)"
    r"(?:write|draft|rewrite|plan|make|create|build|fix|change|book|cancel|translate|review|compare|continue|go on)\b"
)
_ABOUT_THE_ASSISTANT = re.compile(
    r"\b(?:who|what) are you\b|\bare you (?:an? |real|human)|\byour (?:name|role|personality|opinion)\b"
    r"|\babout yourself\b|\bwhat can you (?:do|help)\b"
)


def is_small_talk(text: str, previous: Sequence[Message]) -> bool:
    """A bare "yes" that answers the assistant's question is not."""
    text = _PLEASANTRY.sub(" thanks ", plain(ends(text)).lower())
    if any(term.word not in SMALL_TALK for term in terms(text)):
        return False
    was_asked = bool(previous) and previous[-1].role == "assistant" and is_question(previous[-1].text.strip())
    # "Why?" and "What about him?" are all grammar, and go on from what came before.
    is_all_grammar = bool(previous) and bool(words(text)) and not terms(text)
    return not was_asked and not is_all_grammar


def kind_of(text: str, previous: Sequence[Message]) -> Kind:
    lowered = plain(ends(text)).lower()
    if _RECAP.search(lowered):
        return "recap"
    if is_small_talk(text, previous):
        return "small_talk"
    return "task" if _TASK.search(lowered) or "```" in text or len(asked_in(text)) > _LONG_WORDS // 2 else "answer"


def by_rules(
    text: str,
    previous: Sequence[Message],
    catalogue: Catalogue,
    matching: Sequence[Offer],
) -> Decision:
    """`matching` holds the providers and tools whose descriptions match."""
    kind, documents = kind_of(text, previous), catalogue.matches
    persona = _persona_for(text, kind)

    def is_needed(offer: Offer) -> bool:
        return kind != "small_talk" and (not offer.description or offer in matching)

    calls = [Call(provider=offer.provider, tool=offer.name) for offer in catalogue.tools if is_needed(offer)]
    providers = [
        offer.provider
        for offer in catalogue.providers
        if (kind == "recap" if offer.is_for_recaps else is_needed(offer))
    ]
    providers += [name for name in documents if kind != "small_talk"] + [call.provider for call in calls]
    chosen = {f"{name}/{each}": belief for name, own in documents.items() for each, belief in own.items()}
    chosen = {} if kind == "small_talk" else chosen
    offered = dict.fromkeys([*(offer.provider for offer in (*catalogue.providers, *catalogue.tools)), *documents])
    decision = Decision(
        reasoning="",
        kind=kind,
        providers=list(dict.fromkeys(providers)),
        documents=list(chosen),
        persona=persona,
        history=_HISTORY[kind],
        calls=calls,
    )
    return decision.model_copy(update={"reasoning": _reasoning(decision, chosen, offered)})


def _persona_for(text: str, kind: Kind) -> Form:
    if _ABOUT_THE_ASSISTANT.search(plain(ends(text)).lower()) or len(ends(text).split()) > _LONG_WORDS:
        return "full"
    return "minimal" if kind == "small_talk" else "core"


def _reasoning(decision: Decision, scores: Mapping[str, float], offered: Iterable[str]) -> str:
    """It quotes nothing of the message."""
    history = "all recent messages" if decision.history is None else f"the last {decision.history} messages"
    lists = {
        "Documents that match": [f"{name} ({score:.2f})" for name, score in scores.items()],
        "Calls": [f"{call.provider}/{call.tool}" for call in decision.calls],
        "Not needed": [name for name in offered if name not in decision.providers],
    }
    sentences = [f"{_SAID[decision.kind]}: the {decision.persona} persona and {history}."]
    return " ".join(sentences + [f"{title}: {', '.join(names)}." for title, names in lists.items() if names])
