import re
from pathlib import Path

import pytest

import prebrief
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.general import BurstSettings, RetentionSettings, Settings, WorkerSettings
from tests.gateway.conftest import listening, make_gateway  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SERVER = "http://127.0.0.1:8000"


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/assistants.md", "docs/taking-back.md", "docs/streaming.md"]
)
def test_the_python_examples_run(page):
    examples = [example for example in blocks_of(page, "python") if SERVER not in example]
    assert examples
    for example in examples:
        exec(compile(example, page, "exec"), {})


@pytest.mark.parametrize(("page", "upstream"), [("README.md", "chat"), ("docs/gateway.md", "anthropic")])
def test_the_examples_that_call_a_server_run(make_gateway, model, capsys, page, upstream):  # noqa: F811
    (example,) = [example for example in blocks_of(page, "python") if SERVER in example]
    exec(compile(example.replace(SERVER, make_gateway(upstream).address), page, "exec"), {})
    assert "Noted." in capsys.readouterr().out
    assert ("Porto" in model.calls[-1].last_text) == ("Porto" in example)


def test_every_public_name_and_method_is_in_the_docs():
    manual = "\n".join(page.read_text() for page in PAGES)
    methods = [name for name in dir(prebrief.Client) if not name.startswith("_") and name != "close"]
    assert [name for name in [*prebrief.__all__, *methods] if not re.search(rf"[`.]{name}\b", manual)] == []


def test_every_general_setting_is_in_the_configuration_page():
    page = (ROOT / "docs/configuration.md").read_text()
    models = (Settings, Policy, WorkerSettings, BurstSettings, RetentionSettings)
    assert [name for model in models for name in model.model_fields if not re.search(rf"`\[?{name}\b", page)] == []


def test_every_link_between_pages_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())]
    assert len(links) > 20
    assert [f"{page.name}: {link}" for page, link in links if not (page.parent / link).exists()] == []
