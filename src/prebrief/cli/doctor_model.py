"""Try a model as the settings will use it: with the real prompt, options and tools, through a whole tool round."""

from prebrief.cli.opening import opened, scratch_database
from prebrief.pipeline.adapters.llm.client import Llm
from prebrief.schemas.completion import Completion, ModelError
from prebrief.schemas.context import Context
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.general import Settings

RAISE_THE_MARGIN = "Requests may pass the budget: raise margin_factor or margin_tokens in {table}."

_SECONDS = 60


def try_side_call(llm: Llm) -> tuple[str, str | None]:
    """What was tried, and any warning."""
    llm.ask("Answer in one word.", "Say ok.", timeout=min(llm.settings.timeout, _SECONDS), tokens=16)
    return "a call such as a summary makes", None


def try_turn(llm: Llm, policy: Policy, settings: Settings) -> tuple[str, str | None]:
    """No tool is run. If the model calls none, the round is made up, since its way back must work too."""
    tools, text = (*policy.tools, *policy.own_tools), "Say ok."
    if tools:
        text = f"This is a test. Call the tool {tools[0]['function']['name']} with any arguments, and then say ok."
    with scratch_database() as url:
        scratch = settings.model_copy(update={"database_url": url, "redis_url": None, "policy": policy})
        with opened(settings=scratch) as client:
            asked = {"conversation": "doctor", "text": text, "at": "2026-01-01T12:00Z"}
            context = client.preview(asked)
            answers = [(context, _answer(llm, context))]
            if tools:
                said = answers[0][1]
                made_up = [{"id": "call00001", "function": {"name": tools[0]["function"]["name"]}}]
                calls = said.tool_calls or made_up
                *results, last = (asked | {"role": "tool", "tool_call_id": call["id"], "text": "ok"} for call in calls)
                call = asked | {"role": "assistant", "text": said.text, "tool_calls": calls, "extra": said.extra}
                client.import_history([asked, call, *results])
                context = client.preview(last)
                answers.append((context, _answer(llm, context)))
    did = f"a turn with {len(tools)} tool{'s' * (len(tools) > 1)}, and a tool's result" if tools else "a turn"
    for context, completion in answers:
        if completion.ending:
            cause = "It refused the test." if completion.ending == "refused" else "Even this answer was cut off."
            return did, cause + f" Raise max_tokens in {llm.table}." * (completion.ending == "cut_off")
        if (theirs := completion.usage.input_tokens) > context.tokens:
            advice = RAISE_THE_MARGIN.format(table=llm.table if llm.name else "[policy]")
            return did, f"It reported {theirs} tokens where we counted {context.tokens}. {advice}"
    return did, None


def _answer(llm: Llm, context: Context) -> Completion:
    completion = llm.complete(context.request, timeout=min(llm.settings.timeout, _SECONDS))
    if completion.ending == "cut_off" and not completion.text.strip():
        raise ModelError(f"The model used up its limit before its first word. Raise max_tokens in {llm.table}.")
    return completion
