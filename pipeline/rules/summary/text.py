"""How a summary reads. Every entry is one line that starts with its own mark, so no message can forge another."""

from prebrief.schemas.summary import Line, Stretch, Summary

SETTLING = frozenset({"decision", "change", "constraint", "correction", "open"})


def render(summary: Summary) -> str:
    if not summary.detail:
        return ""
    rows = []
    waiting = list(reversed(summary.lines))
    for stretch in summary.stretches:
        rows.append(heading(stretch, summary.detail))
        if summary.written:
            rows.extend(f"> {row}" for row in summary.written.splitlines())
        day = stretch.first_day if stretch.first_day == stretch.last_day else None
        while waiting and waiting[-1].seq <= stretch.last:
            line = waiting.pop()
            if line.day != day:
                day = line.day
                rows.append(date_row(day))
            rows.append(row(line))
    return "\n".join(rows)


def heading(stretch: Stretch, detail: int = 3) -> str:
    numbers = f"#{stretch.first}" if stretch.first == stretch.last else f"#{stretch.first}-{stretch.last}"
    if detail == 1:
        return f"[{numbers}]"
    parts = [numbers]
    if stretch.first_day:
        one_day = stretch.first_day == stretch.last_day
        parts.append(stretch.first_day if one_day else f"{stretch.first_day} to {stretch.last_day}")
    if detail == 3 and stretch.sessions > 1:
        parts.append(f"{stretch.sessions} sessions")
    elif detail == 3 and stretch.gap:
        parts.append(f"new session after {_span(stretch.gap)}")
    topics = f" {stretch.topics.replace(' ', ', ')}" if detail == 3 and stretch.topics else ""
    return f"[{', '.join(parts)}]{topics}"


def date_row(day: str) -> str:
    return f"({day})"


def row(line: Line) -> str:
    mark = f" ({line.kind})" if line.kind in SETTLING else ""
    return f"#{line.seq} {line.who}{mark}: {line.text}"


def _span(seconds: int) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}"
    return "a pause"
