"""A summary and facts that a model writes. These run in the background, and the built-in ones serve meanwhile."""

from collections.abc import Sequence

from prebrief.pipeline.rules.facts import by_model as model_facts
from prebrief.pipeline.rules.facts.clauses import is_make_believe
from prebrief.pipeline.rules.summary import by_model as model_summary
from prebrief.pipeline.rules.summary.fold import fitted, render
from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.text.pasted import without_pasted
from prebrief.pipeline.rules.text.secrets import WITHHELD, without_secrets
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tokens.shorten import shorten
from prebrief.pipeline.services import Services
from prebrief.schemas.completion import ModelError
from prebrief.schemas.event import Message
from prebrief.schemas.fact import Fact, Finding
from prebrief.schemas.summary import Summary

MOST_CALLS = 8
_LONGEST_ACCOUNT = 2000
_LARGEST_BATCH, _SMALLEST_BATCH = 12_000, 200
_FACT_TOKENS = 800


def write_summary(
    services: Services,
    previous: Summary,
    builtin: Summary,
    leaving: Sequence[Message],
    *,
    room: int,
    counter: TokenCounter,
) -> Summary:
    """Carries `previous` over `leaving`, in at most `room` tokens. A room too small to write in keeps `builtin`."""
    if not builtin.stretches:
        return builtin
    framed = model_summary.frame(builtin, room, counter)
    # The policy's budget, within the model's window, is the one size of request that it is known to take.
    readable = counter.room(services.settings.policy.for_model(services.models.side.settings).limit)
    tokens = min(room - framed.tokens, _LONGEST_ACCOUNT, readable // 3)
    if tokens < model_summary.FEWEST_TOKENS or not framed.detail:
        return builtin
    instruction = model_summary.INSTRUCTION.format(words=tokens // 2)
    size = max(_SMALLEST_BATCH, min(_LARGEST_BATCH, readable - tokens - counter.text(instruction) - 60))
    batches, whole = model_summary.newest_batches(leaving, size, MOST_CALLS, counter)
    account = previous.written or render(previous)
    if not whole or (leaving and leaving[0].seq > previous.upto):
        # After a long import, the built-in summary stands in for what the model has no time to read.
        share = tokens // 2 if account else tokens
        older = render(fitted(builtin.stretches, builtin.lines, share, counter))
        account = f"{shorten(account, tokens - share, counter)}\n{older}".strip()
    for batch in batches:
        material = model_summary.material(shorten(account, tokens, counter), batch)
        written = model_summary.account_in(services.models.ask(instruction, material, tokens=tokens), material)
        if written is None:
            raise ModelError("The model's answer was no summary of the messages. The built-in one serves.", "retry")
        account = written
    summary = model_summary.with_account(framed, account, room, counter)
    return summary.model_copy(update={"report": model_summary.report(previous, leaving, summary)})


def find_facts(services: Services, message: Message, known: Sequence[Fact], question: str = "") -> list[Finding]:
    """Secrets are withheld from the model, and a message that can hold no fact costs no call."""
    text = without_pasted(sentences.ends(without_secrets(message.text)))
    if message.role != "user" or not sentences.content_words(text.replace(WITHHELD, "")) or is_make_believe(text):
        return []
    material = model_facts.material(text, known, without_secrets(question))
    answer = services.models.ask(model_facts.INSTRUCTION, material, tokens=_FACT_TOKENS)
    entries = model_facts.entries_in(answer)
    if entries is None:
        raise ModelError("The model's answer held no JSON list of facts. The built-in ones serve.", "retry")
    return model_facts.checked(entries, text, known)
