"""Golden turns: what the builder makes of a few conversations. `python -m tests.release.golden` writes them anew."""

import json
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from prebrief import Client, Settings
from prebrief.schemas.plan import BUILDER
from tests.release.conversations import CONVERSATIONS, HANDBOOK, timed

FILE = Path(__file__).resolve().with_name("golden.json")
COMMAND = "`python -m tests.release.golden`"
WHEN_CHANGED = (
    f"If that is not meant, mend the code. If it is, raise BUILDER in prebrief.schemas.plan, run {COMMAND}, "
    f"and read the diff of {FILE.name}."
)

# Not `turn` and `policy`: those ids change with each new setting, though no request does.
_FIELDS = {
    *("request", "request_hash", "receipt", "tokens", "budget", "counter", "verbosity", "degraded", "was_truncated"),
    *("facts_included", "messages_included", "messages_recalled", "session", "decision"),
}
_WIDTH = 200


def build(database_url):
    """Every turn, by the name of its conversation and its last event. It writes a handbook in the current folder."""
    Path("handbook").mkdir()
    for name, text in HANDBOOK.items():
        Path("handbook", name).write_bytes(text.encode())
    turns = {}
    for name, own in CONVERSATIONS.items():
        settings = Settings(database_url=database_url, offline=True, policy=own.policy)
        with Client(settings, tenant=name.replace(" ", "-")) as client:
            client.import_history([*timed(own.history, day=0), *own.facts])
            if own.state:
                client.set_state("c", own.state)
            for context in client.run(timed(own.events, day=1)):
                turns[f"{name}, {context.event_ids[-1]}"] = _record(context)
    return turns


def _record(context):
    record = context.model_dump(mode="json", include=_FIELDS, exclude_none=True)
    if context.format == "openai":
        record["for_openai"] = context.for_openai()
    return _in_lines(record | {"for_anthropic": context.for_anthropic()})


def _in_lines(value):
    """Text of several lines becomes a list of them, so that a diff shows the line that changed. Nothing is lost."""
    if isinstance(value, dict):
        return {key: _in_lines(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_in_lines(each) for each in value]
    return {"lines": value.split("\n")} if isinstance(value, str) and "\n" in value else value


def as_text(value, indent=""):
    """JSON with the keys in their own order, and all that is short, such as a row of a receipt, on one line."""
    flat, inner = json.dumps(value, ensure_ascii=False), indent + " "
    if len(flat) <= _WIDTH or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + as_text(each, inner) for each in value) + f"\n{indent}]"
    members = (f"{inner}{as_text(key)}: {as_text(each, inner)}" for key, each in value.items())
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def read(file=FILE):
    return json.loads(file.read_bytes())


def changed(old, new):
    """The names of the old turns that are now different, or gone."""
    return [name for name in old if as_text(old[name]) != as_text(new.get(name))]


def rewrite(turns, builder, file=FILE):
    old = read(file)
    if builder < old["builder"]:
        sys.exit(f"BUILDER is {builder}, but {file.name} is of version {old['builder']}. The version never goes down.")
    if builder == old["builder"] and (names := changed(old["turns"], turns)):
        sys.exit(f"These turns changed, but BUILDER is still {builder}: {'; '.join(names)}. {WHEN_CHANGED}")
    file.write_bytes(f"{as_text({'builder': builder, 'turns': turns})}\n".encode())


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        rewrite(build("sqlite:///golden.db"), BUILDER)
