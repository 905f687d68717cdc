"""The rolling summary: what was settled, what is open and what was named, under headings that cover every message.

A roll reads the previous summary and the messages that leave, so its cost follows the room and not the conversation.
"""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime, tzinfo

from prebrief.pipeline.rules.summary.lines import around, line_for, names_something
from prebrief.pipeline.rules.summary.stretches import LONGEST_NEW, condensed, joined
from prebrief.pipeline.rules.summary.text import SETTLING, date_row, heading, render, row
from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.text.importance import Reading, read_all
from prebrief.pipeline.rules.text.secrets import WITHHELD, without_secrets_after
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.event import Message
from prebrief.schemas.summary import Line, Report, Stretch, Summary

__all__ = ["amended", "fitted", "fold", "render"]

HEADINGS_SHARE, ORDINARY_SHARE = 0.15, 0.4
"""Of the room. What they leave goes to recall, which knows the question."""
_ONLY_FOR_SETTLED = 250
"""Tokens of the room in which ordinary lines have no share. Under a small budget, each displaces a recalled message."""
_TIERS = {"routine": 0, "ordinary": 1, "constraint": 2, "correction": 2, "open": 2, "decision": 3, "change": 3}
# Rows are counted one by one. A counter may find a few more tokens in the whole, so a large room keeps this
# many spare, and a small one, where they would be missed, is counted again.
_SPARE, _SMALL_ROOM = 16, 1000
_SHORT_LINE = 14


def fold(
    previous: Summary,
    leaving: Sequence[Message],
    before: Sequence[Message],
    *,
    upto: int,
    room: int,
    counter: TokenCounter,
    zone: tzinfo,
) -> Summary:
    """The summary of every message with a seq below `upto`, in at most `room` tokens."""
    upto = max(upto, previous.upto)
    leaving = sorted((each for each in leaving if previous.upto <= each.seq < upto), key=lambda each: each.seq)
    stretches, lines = _entries(previous, leaving, before, zone, room)
    if stretches:
        stretches[-1] = stretches[-1]._replace(last=upto - 1, tokens=0)
    summary = fitted(stretches, [*previous.lines, *lines], room, counter)
    return summary.model_copy(update={"upto": upto, "report": _report(previous, leaving, summary)})


def amended(
    summary: Summary, old: Sequence[Message], new: Sequence[Message], *, room: int, counter: TokenCounter, zone: tzinfo
) -> Summary:
    """With the lines of the `new` messages in place of all that came from the `old` ones, without folding again."""
    seqs = {each.seq for each in old}
    lines = [line for line in summary.lines if line.seq not in seqs] + _entries(Summary(), new, (), zone, room)[1]
    return fitted(summary.stretches, lines, room, counter).model_copy(
        update={"upto": summary.upto, "report": summary.report}
    )


def _entries(
    previous: Summary, leaving: Sequence[Message], before: Sequence[Message], zone: tzinfo, room: int
) -> tuple[list[Stretch], list[Line]]:
    stretches, lines = list(previous.stretches), []
    run: list[Message] = []
    run_day = ""
    last = before[-1] if before else None
    readings = read_all(leaving, before)
    hopeless = _hopeless(leaving, readings, room)
    for message, reading in zip(leaving, readings, strict=True):
        day = datetime.fromtimestamp(message.at, zone).date().isoformat()
        if run and (day != run_day or _opens_session(message) or len(run) == LONGEST_NEW):
            _close(stretches, run, run_day)
            run = []
        text = without_secrets_after(message, last)
        run.append(message)
        run_day, last = day, message
        if text != WITHHELD and message.seq not in hopeless and (line := line_for(message, reading, text, day)):
            lines.append(line)
    if run:
        _close(stretches, run, run_day)
    return stretches, lines


def _hopeless(leaving: Sequence[Message], readings: Sequence[Reading], room: int) -> set[int]:
    """Ordinary messages that rank too low for this room, and are not worth the cost of shortening."""
    if len(leaving) * _SHORT_LINE <= room:
        return set()
    ordinary = [
        (reading.weight.score * 100 + _freshness(leaving[-1].seq - message.seq), message.seq)
        for message, reading in zip(leaving, readings, strict=True)
        if reading.weight.kind not in SETTLING and names_something(message)
    ]
    return {seq for _, seq in sorted(ordinary, reverse=True)[max(0, room) // _SHORT_LINE :]}


def _opens_session(message: Message) -> bool:
    return message.session == message.seq > 1


def _close(stretches: list[Stretch], run: list[Message], day: str) -> None:
    older = stretches[-1] if stretches else None
    opening = run[0]
    gap = max(1, round(opening.gap)) if _opens_session(opening) else 0
    stretch = Stretch(older.last + 1 if older else 1, run[-1].seq, day, day, gap, 1)
    if older and not gap and older.first_day == day and stretch.last - older.first < LONGEST_NEW:
        stretches[-1] = joined(older, stretch)
    else:
        stretches.append(stretch)


def fitted(stretches: Sequence[Stretch], lines: Sequence[Line], room: int, counter: TokenCounter) -> Summary:
    """As much as the room holds. Ordinary lines go first, then headings are joined, and what was settled goes last."""
    if not stretches:
        return Summary()
    if room >= _SMALL_ROOM:
        return _fill(stretches, lines, room - _SPARE, counter)
    limit = room
    while True:
        summary = _fill(stretches, lines, limit, counter)
        excess = counter.text(render(summary)) - room
        if excess <= 0 or not summary.detail:
            return summary
        limit -= excess


def _fill(stretches: Sequence[Stretch], lines: Sequence[Line], room: int, counter: TokenCounter) -> Summary:
    end = stretches[-1].last
    ranked = sorted(lines, key=lambda line: _rank(line, end), reverse=True)
    date_cost = counter.text(date_row("2000-12-28") + "\n")
    wanted = settled = ordinary = 0
    for place, line in enumerate(ranked):
        if wanted > room or ordinary > max(0, room - _ONLY_FOR_SETTLED) * ORDINARY_SHARE:
            del ranked[place:]
            break
        if not line.tokens:
            line = ranked[place] = _counted(line, room, counter)
        wanted += line.tokens
        ordinary += line.tokens * (line.kind not in SETTLING)
        settled += line.tokens + date_cost if line.kind in SETTLING else 0

    headings = condensed(stretches, min(int(room * HEADINGS_SHARE), room - settled), counter)
    spent = sum(stretch.tokens for stretch in headings)
    if spent > room:
        return _bare(headings[0], room, counter)

    lasts = [stretch.last for stretch in headings]
    kept: list[Line] = []
    dated: set[tuple[int, str]] = set()
    lowest = 0
    for line in ranked:
        if _TIERS[line.kind] < lowest:
            break
        stretch = headings[bisect_left(lasts, line.seq)]
        date = (stretch.first, line.day)
        cost = line.tokens + (date_cost if stretch.first_day != stretch.last_day and date not in dated else 0)
        if spent + cost > room:
            lowest = _TIERS[line.kind]
            continue
        kept.append(line)
        dated.add(date)
        spent += cost
    kept.sort()
    # Times that run backwards repeat a date row, which the sum above counted once.
    spent += date_cost * _repeated_dates(kept)
    while spent > room:
        spent -= kept.pop(kept.index(min(kept, key=lambda line: _rank(line, end)))).tokens
        spent = spent if kept else sum(stretch.tokens for stretch in headings)
    return Summary.model_construct(upto=end + 1, stretches=tuple(headings), lines=tuple(kept), tokens=spent)


def _repeated_dates(lines: Sequence[Line]) -> int:
    days = [line.day for line in lines]
    return sum(day != earlier for earlier, day in zip(["", *days], days, strict=False)) - len(set(days))


def _rank(line: Line, end: int) -> tuple[int, float, int]:
    """Among what was settled the newest wins, since it may overrule the older; elsewhere age counts for a little."""
    tier = _TIERS[line.kind]
    if tier > 1:
        return tier, line.score > 70 or line.who != "assistant", line.seq
    return tier, line.score + _freshness(end - line.seq), line.seq


def _freshness(age: int) -> float:
    return 1600 / (age + 64)


def _counted(line: Line, room: int, counter: TokenCounter) -> Line:
    """No line may take more than half the room, or one long message would empty the summary."""
    tokens = counter.text(row(line) + "\n")
    most = max(room // 2, 40)
    if tokens > most:
        cue = read_all([Message(line.seq, "", "user", line.text, 0)], ())[0].cue
        line = line._replace(text=around(line.text, cue, len(line.text) * (most - 10) // tokens))
        tokens = counter.text(row(line) + "\n")
    return Line(*line[:-1], tokens)


def _bare(stretch: Stretch, room: int, counter: TokenCounter) -> Summary:
    """For a room too small for one whole heading."""
    for detail in (3, 2, 1):
        if (tokens := counter.text(heading(stretch, detail))) <= room:
            return Summary(upto=stretch.last + 1, stretches=(stretch,), detail=detail, tokens=tokens)
    return Summary(upto=stretch.last + 1, stretches=(stretch,), detail=0)


def _report(previous: Summary, leaving: Sequence[Message], summary: Summary) -> Report:
    new = {line.seq: line.text for line in summary.lines if line.seq >= previous.upto}
    whole = sum(each.seq in new and new[each.seq] == sentences.one_line(sentences.ends(each.text)) for each in leaving)
    read = previous.tokens + sum(each.tokens or len(each.text) // 4 + 4 for each in leaving)
    return Report(
        preserved=whole,
        compressed=len(new) - whole,
        archived=len(leaving) - len(new),
        condensed=len(previous.lines) - (len(summary.lines) - len(new)),
        ratio=round(summary.tokens / read, 3) if read else 0.0,
    )
