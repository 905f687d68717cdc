import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def names(requirements):
    return {re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", each)[0]).lower() for each in requirements}


def imported_modules():
    for folder in ("src/prebrief", "pipeline", "workers", "schemas"):
        for file in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield node.module


def test_every_library_that_the_source_imports_is_declared():
    declared = names(PROJECT["dependencies"]).union(*map(names, PROJECT["optional-dependencies"].values()))
    libraries = {module.partition(".")[0] for module in imported_modules()} - {"prebrief", *sys.stdlib_module_names}
    installed = packages_distributions()
    assert "celery" in libraries
    assert [each for each in libraries if not declared & names(installed.get(each, [each]))] == []


def test_every_dependency_has_a_pinned_version():
    pinned = names(line for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line)
    assert names(PROJECT["dependencies"]) - pinned == set()
