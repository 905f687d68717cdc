"""Write the measurements into docs/performance.md, between its markers, and draw them."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.pipeline.edit import WORKERS
from benchmarks.pipeline.history import SIZES
from benchmarks.pipeline.queueing import Samples

_OURS, _OTHERS = "#2563eb", "#94a3b8"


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
        _versus(
            samples,
            "Two workers, a core each",
            "two pinned",
            "one worker; the servers may use the free core",
            "one pinned",
        ),
        _versus(
            samples,
            "Two workers, a core each",
            "two pinned",
            "one worker and the servers on one core",
            "all on one core",
        ),
    ]
    alone = [
        ["Import with indexing, messages a second", figure(samples["import"])],
        ["Model calls in flight at once, 2 s a reply, two workers", f"{samples['in flight'][0]:.0f}"],
        *(
            [f"CPU of a turn in {part}", figure(samples[f"ours cpu {part}"], " ms")]
            for part in ("workers", "PostgreSQL", "Redis")
        ),
    ]
    return f"{table(_VERSUS, rows)}\n\n{table(('Measure', 'prebrief'), alone)}"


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


def write(page: Path, section: str, text: str) -> None:
    between = re.compile(rf"(<!-- {section} -->\n).*?(<!-- /{section} -->)", re.DOTALL)
    page.write_text(between.sub(lambda found: f"{found[1]}{text}\n{found[2]}", page.read_text()))


def draw(path: Path, section: str, samples: Samples) -> None:
    from matplotlib.figure import Figure

    panels = {
        "queueing": {
            "Contexts a second": {"prebrief": "ours", "stock chord": "chord", "no queue": "direct"},
            "Commit to publish, ms": {
                "prebrief p50": "ours p50",
                "chord p50": "chord p50",
                "prebrief p99": "ours p99",
                "chord p99": "chord p99",
            },
        },
        "history": {
            "One context by history, ms": {f"prebrief, {size:,}": str(size) for size in SIZES},
            "10,000 messages at 16,000, ms": {
                "prebrief": "large",
                "LlamaIndex": "LlamaIndex",
                "LangChain": "LangChain",
            },
        },
    }.get(section)
    if panels is None:
        return
    drawing = Figure(figsize=(9, 2.2), layout="constrained")
    for axes, (title, bars) in zip(drawing.subplots(1, 2), panels.items(), strict=True):
        values = [median(samples[key]) for key in bars.values()]
        drawn = axes.barh(list(bars), values, color=[_OURS if "prebrief" in label else _OTHERS for label in bars])
        axes.bar_label(drawn, [figure(samples[key]) for key in bars.values()], padding=4, fontsize=8)
        axes.set(xlim=(0, max(values) * 1.45), xticks=[])
        axes.set_title(title, loc="left", fontsize=10)
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    drawing.savefig(path, dpi=110)
