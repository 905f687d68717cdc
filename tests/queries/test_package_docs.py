import json
import re
import tomllib
from pathlib import Path

import prebrief

PAGE = (Path(__file__).parents[2] / "docs/packages.md").read_text("utf-8")
EXAMPLES = dict(re.findall(r"^```(\w*)\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE))


def test_the_python_example_prints_what_the_page_shows(capsys):
    exec(EXAMPLES["python"], {})
    assert capsys.readouterr().out.strip() == EXAMPLES[""].strip()


def test_the_example_items_pack_for_the_example_purpose():
    settings = prebrief.Settings(offline=True, **tomllib.loads(EXAMPLES["toml"]))
    items = map(json.loads, EXAMPLES["json"].splitlines())
    package = prebrief.pack(items, purpose="triage", settings=settings, summarise=False)
    assert [row.tier for row in package.receipt] == [2, 1, 2, 3]
