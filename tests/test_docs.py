"""The manual's examples run as a reader would run them, and its reference is what the code says."""

import json
import os
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from pydantic import BaseModel

import prebrief
from tests.support.servers import free_port
from tools import reference

ROOT = Path(__file__).parents[1]
RUN = ["README.md", "docs/tutorial.md", *(f"docs/how-to/{page.name}" for page in sorted(ROOT.glob("docs/how-to/*.md")))]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
NEXT = "-- next block --"
WAIT = "for _ in $(seq 600); do (: < /dev/tcp/127.0.0.1/{port}) 2> /dev/null && break; sleep 0.2; done"


def blocks_of(text):
    return re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', text, re.DOTALL | re.MULTILINE)


def script_for(language, title, text, ports):
    if title:
        return f"cat > {title} <<'END'\n{text}END"
    if language == "python":
        return f"python - <<'END'\n{text}END"
    wait = WAIT.format(port=ports["8080" if "model.py" in text else "8000"])
    return text.replace(" &\n", f" >> servers.log 2>&1 &\n{wait}\n")


def within(answer, shown):
    """The answer, less the fields that the page leaves out."""
    if isinstance(shown, dict):
        return {name: within(answer[name], value) for name, value in shown.items()}
    return [within(*pair) for pair in zip(answer, shown, strict=True)] if isinstance(shown, list) else answer


@pytest.mark.slow
@pytest.mark.parametrize("page", RUN)
def test_every_block_runs_and_prints_what_the_page_shows(page, model, tmp_path):
    ports = {"8000": free_port(), "8080": free_port()}
    text = re.sub(r"(?<=:)(8000|8080)\b|(?<=, )8080\b", lambda found: str(ports[found[0]]), (ROOT / page).read_text())
    text = re.sub(r"prebrief serve( --port 8000)? &", f"prebrief serve --port {ports['8000']} &", text)
    steps, expected, previous = [], [], None
    for language, title, block in blocks_of(text):
        if language == "toml":
            prebrief.Settings.model_validate(tomllib.loads(block))
        if block.startswith("# Needs "):
            continue
        if title or language in ("sh", "python"):
            steps.append(script_for(language, title, block, ports))
        elif language == "text" or (previous, language) == ("sh", "json"):
            expected.append((len(steps) - 1, block.strip() if language == "text" else json.loads(block)))
        else:
            # tests/providers/test_docs.py has the one in XML.
            assert language in ("toml", "xml") or json.loads(block)
        previous = language
    own = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "*", "COLUMNS": "200"}
    own |= {"OPENAI_BASE_URL": model.base_url, "ANTHROPIC_BASE_URL": model.base_url.removesuffix("/v1")}
    own |= {"OPENAI_API_KEY": "key", "ANTHROPIC_API_KEY": "key"}
    command = ["bash", "-eo", "pipefail", "-c", f"\necho '{NEXT}'\n".join(steps)]
    with subprocess.Popen(
        command, env=os.environ | own, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as shell:
        try:
            outputs = shell.communicate(timeout=280)[0].split(NEXT)
        finally:
            subprocess.run(["kill", f"-{signal.SIGKILL:d}", "--", f"-{shell.pid}"], capture_output=True)
    assert shell.returncode == 0, f"{steps[len(outputs) - 1]}\n{outputs[-1]}"
    for step, shown in expected:
        assert shown in outputs[step] if isinstance(shown, str) else within(json.loads(outputs[step]), shown) == shown


def test_the_reference_is_what_the_code_says():
    stale = [name for name, text in reference.pages().items() if (reference.FOLDER / name).read_text("utf-8") != text]
    assert stale == [], "run `make docs`"


def test_every_setting_says_what_it_means():
    def unexplained(model: type[BaseModel]):
        for name, field in model.model_fields.items():
            inner = reference._model_in(field.annotation)
            yield from unexplained(inner) if inner else [name] * (not field.description)

    assert list(unexplained(prebrief.Settings)) == []


def test_every_link_to_a_file_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())]
    assert len(links) > 20
    assert [f"{page.name}: {link}" for page, link in links if not (page.parent / link).exists()] == []
