"""Write the measurements into docs/measurements/performance.md, between its markers."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from benchmarks.pipeline.edit import WORKERS
from benchmarks.pipeline.growth import DEFAULT_BUDGET
from benchmarks.pipeline.history import SIZES
from benchmarks.pipeline.queueing import Samples
from benchmarks.pipeline.stage import BUDGET


def figure(values: Sequence[float], unit: str = "") -> str:
    """The median, and the range of the rounds."""
    digits = 0 if median(values) >= 100 else 1
    spread = f" ({min(values):,.{digits}f}–{max(values):,.{digits}f})" if len(values) > 1 else ""
    return f"{median(values):,.{digits}f}{unit}{spread}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _versus(samples: Samples, measure: str, ours: str, beside: str, other: str, unit: str = "") -> list[str]:
    ratio = median(samples[ours]) / median(samples[other])
    return [
        measure,
        figure(samples[ours], unit),
        beside,
        figure(samples[other], unit),
        f"{ratio:.{2 if ratio >= 0.1 else 3}f}×",
    ]


_VERSUS = ("Measure", "prebrief", "Beside", "Theirs", "Ratio")


def queueing(samples: Samples) -> str:
    rows = [
        _versus(samples, "Contexts a second", "ours", "a stock chord for each event", "chord"),
        _versus(samples, "Contexts a second", "ours", "the steps with no queue", "direct"),
        _versus(samples, "Commit to publish, p50", "ours p50", "the chord", "chord p50", " ms"),
        _versus(samples, "Commit to publish, p99", "ours p99", "the chord", "chord p99", " ms"),
        _versus(samples, "Commit to publish, p50", "ours p50", "the steps with no queue", "direct p50", " ms"),
    ]
    alone = [
        ["Import with indexing, messages a second", figure(samples["import"])],
        *(
            [f"CPU of a turn in {part}", figure(samples[f"ours cpu {part}"], " ms")]
            for part in ("workers", "PostgreSQL", "Redis")
        ),
    ]
    return f"{table(_VERSUS, rows)}\n\n{table(('Measure', 'prebrief'), alone)}"


def scaling(samples: Samples) -> str:
    besides = {"one pinned": "one worker; the servers may use the free core", "one core": "all on one core"}
    rows = [
        _versus(samples, "Contexts a second, two workers", "two pinned", label, key) for key, label in besides.items()
    ]
    return f"{table(_VERSUS, rows)}\n\nModel calls in flight at once, at 2 s a reply: {samples['in flight'][0]:.0f}."


def history(samples: Samples) -> str:
    small, medium, large = map(str, SIZES)
    rows = [
        _versus(samples, "10,000 messages, budget 16,000", "large", "LlamaIndex `Memory`", "LlamaIndex", " ms"),
        _versus(samples, "10,000 messages, budget 16,000", "large", "LangChain `trim_messages`", "LangChain", " ms"),
        _versus(samples, "10,000 messages", medium, "ours at 1,000", small, " ms"),
        _versus(samples, "100,000 messages", large, "ours at 1,000", small, " ms"),
        _versus(samples, "A worker's first, 10,000 messages", "cold", "a warm one", medium, " ms"),
    ]
    names = {
        "bytes a message": "Database bytes a message",
        "bytes a turn": "Database bytes a turn",
        "statements": "SQL statements a lone turn",
        "commands": "Redis commands a lone turn",
    }
    costs = [[label, *(figure(samples[f"{size} {key}"]) for size in SIZES)] for key, label in names.items()]
    return f"{table(_VERSUS, rows)}\n\n{table(('History', *(f'{size:,}' for size in SIZES)), costs)}"


def edit(samples: Samples) -> str:
    rows = [[kind.title(), figure(samples[kind], " ms"), figure(samples[f"{kind} cpu"], " ms")] for kind in WORKERS]
    return table(("Worker", "From the edit to the next context", "CPU of the sender and the worker"), rows)


def memory(samples: Samples) -> str:
    sizes = samples["megabytes"]
    points = {
        "At the start": sizes[0],
        "Half-way": sizes[len(sizes) // 2],
        "At the end": sizes[-1],
        "Highest": max(sizes),
    }
    return table(list(points), [[f"{size:.0f} MB" for size in points.values()]])


def proxy(samples: Samples) -> str:
    labels = {
        "p50": ("Added before the first token, p50", " ms"),
        "p99": ("Added before the first token, p99", " ms"),
        "chunks": ("Chunks relayed in a second of CPU", ""),
    }
    rows = [
        _versus(samples, label, f"gateway {key}", "LiteLLM's proxy", f"LiteLLM {key}", unit)
        for key, (label, unit) in labels.items()
    ]
    return table(_VERSUS, rows)


def default_budget(samples: Samples) -> str:
    labels = {"tokens": "Tokens in a request", "bytes": "Database bytes a turn", "cpu": "CPU of a turn, ms"}
    rows = [
        _versus(samples, label, f"{DEFAULT_BUDGET} {key}", "a budget of 4,000", f"{BUDGET} {key}")
        for key, label in labels.items()
    ]
    return table(_VERSUS, rows)


def one_row(measure: str, ours: str, beside: str, other: str) -> Callable[[Samples], str]:
    return lambda samples: table(_VERSUS, [_versus(samples, measure, ours, beside, other, " ms")])


def users(samples: Samples) -> str:
    rows = {"A question's preview, with 1,000 conversations": "", "A stored turn, with 1,000 conversations": " turn"}
    return table(_VERSUS, [_versus(samples, row, f"1000{of}", "with 10", f"10{of}", " ms") for row, of in rows.items()])


def oversize(samples: Samples) -> str:
    return table(("After", "Highest memory so far"), [[name, figure(own, " MB")] for name, own in samples.items()])


def write(page: Path, section: str, text: str) -> None:
    between = re.compile(rf"(<!-- {section} -->\n).*?(<!-- /{section} -->)", re.DOTALL)
    page.write_text(between.sub(lambda found: f"{found[1]}{text}\n{found[2]}", page.read_text()))
