import tempfile

import pytest

from prebrief import Context, demo
from tests.support.requests import assert_valid
from tests.support.servers import free_port


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_the_demo_ignores_the_users_settings_and_leaves_nothing_behind(cli, tmp_path, temporary, monkeypatch):
    cli.configure("this is not TOML")
    monkeypatch.setenv("PREBRIEF_DATABASE_URL", f"sqlite:///{tmp_path / 'theirs.db'}")
    monkeypatch.setenv("PREBRIEF_REDIS_URL", f"redis://127.0.0.1:{free_port()}")
    done = cli.ok("demo")

    assert done.err == ""
    assert done.out.count(" is there: ") == len(demo.HIGHLIGHTS)
    assert 'as the fact "Is allergic to peanuts"' in done.out
    assert "31 of 31 match" in done.out
    assert sorted(file.name for file in tmp_path.rglob("*")) == ["prebrief.toml", "temporary"]


def test_what_the_demo_highlights_has_left_the_window_and_is_in_the_request(cli):
    events = demo.events()
    contexts = {each["event_ids"][-1]: Context.model_validate(each) for each in cli.json("demo")}

    for context in contexts.values():
        assert_valid(context)
    for _, question, needs in demo.HIGHLIGHTS:
        context, text = contexts[events[question - 1]["id"]], events[needs - 1]["text"]
        assert text not in str([message["content"] for message in context.messages[:-1]])
        assert text in context.system + context.messages[-1]["content"]


def test_without_the_vocabulary_the_demo_estimates_and_says_so(cli, monkeypatch):
    monkeypatch.setattr(demo, "find_spec", lambda name: None)
    shown = cli.ok("demo").out

    assert "prebrief[offline]" in shown
    assert shown.count(" is there: ") == len(demo.HIGHLIGHTS)
