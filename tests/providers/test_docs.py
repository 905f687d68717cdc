import json
import re
import sys
import tomllib
from pathlib import Path

from prebrief import Settings
from prebrief.pipeline.providers.registry import providers_of
from tests.providers.samples import HANDBOOK, ask, beside, write

DOCS = Path(__file__).parents[2] / "docs/how-to"


def example(words):
    blocks = re.findall(
        r"^```\w[^\n]*\n(.*?)^```$", (DOCS / "providers.md").read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
    return next(block for block in blocks if words in block)


def test_the_goals_example_works_alone_and_in_a_context(site, tmp_path, make_client):
    goals = [{"text": "Run 10 km", "due": "2030-06-01"}, {"text": "Learn to swim", "due": "2029-01-01"}]
    write(site, {"goals.py": example("class Goals")})
    write(tmp_path, {"goals.json": json.dumps({"ana": goals})})
    exec(example("provide("), {})
    client = make_client(**tomllib.loads(example("goals:Goals")))
    context = client.preview(ask("How am I doing?", user="ana", at="2030-03-01T09:00:00Z"))
    assert '<section name="goals">\nRun 10 km, by 2030-06-01\n</section>' in beside(context)
    del sys.modules["goals"]


def test_the_health_example_reads_a_local_server(service, make_client, monkeypatch):
    monkeypatch.setenv("HEALTH_TOKEN", "sesame")
    service.body = json.loads(re.search(r"For `(\{.*\})`", (DOCS / "providers.md").read_text("utf-8"))[1])
    settings = example("providers.health").replace("http://127.0.0.1:8700", service.url).replace("= 1.5", "= 30")
    client = make_client(**tomllib.loads(settings))
    asked = ask("Did I sleep enough?", user="ana", at="2030-03-01T09:00:00Z")
    assert example('name="health"') in beside(client.preview(asked))
    assert example('name="health"') in beside(client.preview(asked, strategy="focused"))
    assert service.calls[0].path == "/users/ana/days/2030-03-01"


def test_the_other_settings_on_the_pages_are_valid(tmp_path, monkeypatch):
    monkeypatch.setenv("CALENDAR_TOKEN", "sesame")
    write(tmp_path / "handbook", HANDBOOK)
    text = example("safe_to_repeat")
    text += "\n".join(map(example, ("policy.personas", "providers.knowledge")))
    names = {bound.name for bound in providers_of(Settings.model_validate(tomllib.loads(text)).policy)}
    assert {"calendar", "knowledge"} <= names
