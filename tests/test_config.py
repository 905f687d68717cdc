import json
import os
from collections.abc import Callable
from pathlib import Path

import pytest

from prebrief.config import load_settings
from prebrief.schemas.errors import SettingsError
from prebrief.schemas.settings.general import Settings

CLEAN = (Path(__file__).parent / "importers" / "samples" / "settings.toml").read_text("utf-8")
TOOL = {"type": "function", "function": {"name": "stock", "parameters": {"type": "object"}}}


@pytest.fixture(autouse=True)
def _empty_folder_and_environment(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("PREBRIEF_")]:
        monkeypatch.delenv(name)


def loaded(content: str | bytes) -> Settings:
    Path("prebrief.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return load_settings()


def refusal(content: str | bytes) -> str:
    with pytest.raises(SettingsError) as caught:
        loaded(content)
    return str(caught.value)


def test_with_no_file_the_defaults_hold() -> None:
    assert load_settings() == Settings()


def test_the_caller_beats_the_environment_which_beats_the_file(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PREBRIEF_OFFLINE", "0")
    monkeypatch.setenv("PREBRIEF_DATABASE_URL", "sqlite:///environment.db")
    monkeypatch.setenv("PREBRIEF_REDIS_URL", "")
    from_file = loaded(CLEAN)
    assert (from_file.offline, from_file.database_url, from_file.redis_url) == (False, "sqlite:///environment.db", None)
    given = load_settings(database_url="sqlite:///caller.db", policy={"budget": 500})
    assert (given.database_url, given.policy.budget) == ("sqlite:///caller.db", 500)
    assert given.policy.persona == "You help at Zoë's café, where a tune-up costs €25."


def test_a_bad_variable_is_named(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PREBRIEF_OFFLINE", "maybe")
    assert refusal(CLEAN).startswith('PREBRIEF_OFFLINE: setting "offline"')


def test_a_named_file_that_is_missing_is_an_error(monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(SettingsError, match=r"gone\.toml: cannot read"):
        load_settings("gone.toml")
    monkeypatch.setenv("PREBRIEF_CONFIG", "gone.toml")
    assert "PREBRIEF_CONFIG names gone.toml" in refusal(CLEAN)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("[policy]\nbugdet = 1", 'line 2: unknown setting "policy.bugdet". Did you mean "policy.budget"?'),
        ("budget = 1", 'line 1: unknown setting "budget". Did you mean "policy.budget"? It goes under [policy].'),
        ('[llm]\nreply = "llm"', "It goes above the first [table]."),
        ("[polcy]\nbudget = 1", 'unknown setting "polcy". Did you mean "policy"?'),
        ("[policy]\nbudget = 1\nBudget = 2", 'unknown setting "policy.Budget"'),
        ('[POLICY]\n\nBudget = "lots"', 'line 3: setting "policy.budget"'),
        ('reply = "llm"', "Set model in [llm]"),
        ("reply = “none”", "straight quotes"),
        ('reply =\xa0"none"', "no-break"),
        ('vocabulary_dir = "C:\\Users\\zoe"', "single quotes"),
        ('```toml\nreply = "none"\n```', "line 1: not valid TOML (Invalid statement). Remove the line"),
        ('[policy]\ntools = "gone.json"', "gone.json: cannot read"),
    ],
)
def test_a_bad_setting_is_named_with_the_way_out(content: str, complaint: str) -> None:
    assert complaint in refusal(content)


def test_a_key_in_the_file_is_refused_and_not_repeated() -> None:
    complaint = refusal('[llm]\napi_key = "sk-not-for-logs"')
    assert "environment" in complaint
    assert "sk-not-for-logs" not in complaint


@pytest.mark.parametrize("saved", [[TOOL], {"tools": [TOOL]}, [TOOL["function"]]])
def test_the_tools_file_is_found_beside_the_settings(saved: object, monkeypatch: pytest.MonkeyPatch) -> None:
    folder = Path("elsewhere")
    folder.mkdir()
    (folder / "tools.json").write_text(json.dumps(saved), "utf-16")
    (folder / "shop.toml").write_text('vocabulary_dir = "words"\n[policy]\ntools = "tools.json"')
    monkeypatch.setenv("PREBRIEF_CONFIG", "elsewhere/shop.toml")
    settings = load_settings()
    assert settings.policy.tools == (TOOL,)
    assert settings.vocabulary_dir == folder.absolute() / "words"


SAVINGS: dict[str, Callable[[str], str | bytes]] = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "a quoted number": lambda text: text.replace("4000", '"4000"'),
    "other case": lambda text: text.replace("external", "External").replace("[llm]", "[LLM]").replace("bud", "Bud"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_resaved_file_gives_the_same_settings(saving: str) -> None:
    assert loaded(SAVINGS[saving](CLEAN)) == loaded(CLEAN) != Settings()


def test_a_reading_as_windows_1252_is_logged(caplog) -> None:
    caplog.set_level("WARNING", "prebrief")
    loaded(CLEAN)
    assert caplog.text == ""
    loaded(CLEAN.encode("cp1252"))
    assert "prebrief.toml: The file is not UTF-8, and was read as Windows-1252" in caplog.text


def test_a_line_in_an_unknown_encoding_is_named() -> None:
    with pytest.raises(SettingsError, match=r"line 2: .* Save it as UTF-8"):
        loaded('[policy]\npersona = "こんにちは、自転車"'.encode("shift_jis"))


def test_names_that_the_user_chose_keep_their_case() -> None:
    assert loaded('[Policy.Personas]\nSales = "Sell Bikes."').policy.personas == {"Sales": "Sell Bikes."}
