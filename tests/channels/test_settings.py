import re
from pathlib import Path
from textwrap import dedent

import pytest

from prebrief import SettingsError, load_settings

PAGE = (Path(__file__).parents[2] / "docs/how-to/channels.md").read_text(encoding="utf-8")


def load(text):
    Path("prebrief.toml").write_text(text, encoding="utf-8")
    return load_settings()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[channels.a]\ntenant = "b"', 'setting "channels.a.kind" is required'),
        ('[channels.a]\nkind = "sms"', "line 2.*'twilio', 'telegram', 'slack' or 'webhook'"),
        ('[channels."a:b"]\nkind = "slack"', "letters, digits"),
        ('[channels.a]\nkind = "webhook"', 'needs "url"'),
        ('[channels.a]\nkind = "webhook"\nurl = "hush.test/hook"', "line 3.*begins with https://"),
        ('[channels.a]\nkind = "slack"\nurl = "https://hush.test"', '"url" has no use in a channel of kind "slack"'),
        ('[channels.a]\nkind = "twilio"\ntoken_env = "hush0123"', "line 3.*not the secret itself"),
        ('[channels.a]\nkind = "slack"\ntoken = "hush"', 'Did you mean "channels.a.token_env"'),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not_quoted(text, complaint):
    with pytest.raises(SettingsError, match=complaint) as caught:
        load(text)
    assert "hush" not in str(caught.value)


def test_the_docs_settings_load():
    loaded = [load(dedent(block)) for block in re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)]
    assert {own.kind for each in loaded for own in each.channels.values()} == {"twilio", "telegram", "slack", "webhook"}
