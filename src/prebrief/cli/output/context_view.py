"""A context for people: as a line of a list, or whole, with its budget bar, receipt and request."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle

from rich.cells import set_cell_size
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from prebrief.cli.output.screen import Screen, clock, say, show, table, text
from prebrief.cli.output.terminal import counted, one_line
from prebrief.schemas.base import Json
from prebrief.schemas.context import Context, ReceiptRow

_IN_REQUEST = ("kept", "shortened")
_COLOURS = {"summary": "magenta", "history": "blue", "message": "bright_white", "framing": "bright_black"}
_OTHER_COLOURS = ("cyan", "green", "yellow", "red", "bright_cyan", "bright_green", "bright_yellow", "bright_magenta")
_OUTCOMES = {"kept": "green", "shortened": "yellow", "summarised": "magenta", "dropped": "red", "missing": "bold red"}
_WIDEST_BAR = 72
_LIST = "{:<24}  {}  {:>7}  {:>7}  {:>8}  {:>5}  {:>8}  {}"


def list_contexts(contexts: Iterable[Context]) -> int:
    """A line for each, as it comes. Returns how many there were."""
    count = 0
    for count, context in enumerate(contexts, 1):
        if count == 1:
            headings = ("tokens", "budget", "messages", "facts", "recalled", "verbosity")
            say(_LIST.format("turn", f"{'conversation':<16}", *headings), "dim")
        name = set_cell_size(one_line(context.conversation, 16), 16)
        sizes = (context.tokens, context.budget, context.messages_included, context.facts_included)
        numbers = (f"{number:,}" for number in (*sizes, context.messages_recalled))
        degraded = f", without {one_line(', '.join(context.degraded))}" if context.degraded else ""
        print(_LIST.format(context.turn, name, *numbers, context.verbosity + degraded), flush=True)
    return count


def show_context(context: Context, *, with_request: bool = False) -> None:
    title = "Preview" if context.mode == "preview" else f"Turn {context.turn}"
    say(Text.assemble(text(title, "bold"), text(f"  {one_line(context.conversation)}, {clock(context.at)}", "dim")))
    say(contents(context))
    if context.assistant:
        version = f", version {context.assistant_version}" if context.assistant_version else ""
        say(f"Assistant: {one_line(context.assistant)}{version}.")
    if context.degraded:
        say(f"Degraded: built without {one_line(', '.join(context.degraded))}.", "yellow")
    if context.decision:
        say(f"First pass: {one_line(context.decision.get('reasoning', ''), 400)}", "dim")
    say()
    show_budget(context)
    say()
    show(receipt_table(context.receipt))
    if with_request:
        say()
        show_request(context)


def contents(context: Context) -> str:
    messages, facts = counted(context.messages_included, "recent message"), counted(context.facts_included, "fact")
    return f"{messages}, {context.messages_recalled:,} recalled, {facts}; asks for a {context.verbosity} reply."


def show_budget(context: Context) -> None:
    screen = Screen()
    sections = Counter[str]()
    for row in context.receipt:
        if row.outcome in _IN_REQUEST and row.tokens:
            sections[row.section] += row.tokens
    # Where there is no colour, the pattern tells the sections apart.
    has_colour = screen.color_system is not None and not screen.no_color
    patterns, free = ("#=+%*o@x", ".") if screen.options.ascii_only or not has_colour else ("█", "░")
    colours = cycle(_OTHER_COLOURS)
    marks = {
        name: Text(pattern, _COLOURS.get(name) or next(colours))
        for name, pattern in zip(sections, cycle(patterns), strict=False)
    }
    used = f" {context.tokens:,} of {context.budget:,} tokens"
    width = max(10, min(_WIDEST_BAR, screen.width - len(used) - 2))
    bar = Text()
    for name, cells in _cells(sections, context.budget, width).items():
        bar.append(marks[name].plain * cells, marks[name].style)
    screen.print(Text.assemble("[", bar, (free * (width - len(bar)), "dim"), "]", (used, "bold")))

    lines = [Text()]
    for name, tokens in sections.items():
        entry = Text.assemble(" ", marks[name], " ", text(one_line(name, 30)), (f" {tokens:,} ", "dim"))
        if lines[-1] and lines[-1].cell_len + entry.cell_len > width + len(used):
            lines.append(Text())
        lines[-1].append(entry)
    screen.print(*lines, sep="\n")


def _cells(sections: Mapping[str, int], budget: int, width: int) -> dict[str, int]:
    """Every section shows, however small; the largest pays for that."""
    cells = {name: max(1, round(tokens * width / budget)) for name, tokens in sections.items()}
    wanted = min(width, max(len(cells), round(sum(sections.values()) * width / budget)))
    while sum(cells.values()) > wanted:
        cells[max(cells, key=cells.__getitem__)] -= 1
    return cells


def receipt_table(receipt: Sequence[ReceiptRow]) -> Table:
    """What is in the request comes first."""
    rows = (
        (
            one_line(row.section, 20),
            one_line(row.source, 60),
            row.tokens,
            text(row.outcome, _OUTCOMES[row.outcome]),
            text(one_line(row.reason, 300), "dim"),
        )
        for row in sorted(receipt, key=lambda row: row.outcome not in _IN_REQUEST)
    )
    return table(("section", "~source", ">tokens", "outcome", "~why"), rows)


def show_request(context: Context) -> None:
    if context.expired:
        say("The request has expired; its receipt and hash stay. See request_days in [retention].", "yellow")
        return
    if tools := context.request.get("tools"):
        _show_block("tools", ", ".join(tool.get("function", tool)["name"] for tool in tools))
    if context.system:
        _show_block("system", context.system)
    for message in context.messages:
        _show_block(message["role"], "\n".join(_paragraphs(message)))


def _show_block(role: str, body: str) -> None:
    say(role, "bold cyan")
    # The indent keeps a message's own lines from passing for a role.
    show(Padding(text(body), (0, 0, 0, 2), expand=False))


def _paragraphs(message: Json) -> Iterator[str]:
    content = message.get("content") or []
    for part in [{"text": content}] if isinstance(content, str) else content:
        if part.get("type") == "tool_use":
            yield f"calls {part['name']}({part['input']})"
        elif part.get("type") == "tool_result":
            yield from _paragraphs(part)
        else:
            yield part.get("text") or f"({part.get('type')})"
    for call in message.get("tool_calls") or ():
        yield f"calls {call['function']['name']}({call['function']['arguments']})"
