import difflib

import pytest

from prebrief.schemas.plan import BUILDER
from tests.release import golden


def test_the_golden_turns_are_of_this_builder():
    version = golden.read()["builder"]
    assert version == BUILDER, f"BUILDER is {BUILDER}, and the golden turns are of {version}. Run {golden.COMMAND}."


def test_every_golden_turn_is_built_byte_for_byte(database_url):
    stored, built = golden.read()["turns"], golden.build(database_url)
    if names := golden.changed(stored, built):
        before, after = (golden.as_text(turns.get(names[0])).split("\n") for turns in (stored, built))
        diff = "\n".join(difflib.unified_diff(before, after, names[0], "now", lineterm=""))
        pytest.fail(f"These turns changed: {'; '.join(names)}.\n{golden.WHEN_CHANGED}\n\n{diff}", pytrace=False)
    assert built.keys() == stored.keys(), f"There are new turns. Run {golden.COMMAND}."


OLD = {"a": {"role": "user", "content": "Hi"}}


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "golden.json"
    path.write_text(golden.as_text({"builder": 2, "turns": OLD}))
    return path


@pytest.mark.parametrize(
    ("turns", "builder"),
    [
        ({"a": {"role": "user", "content": "Hi!"}}, 2),
        ({"a": {"content": "Hi", "role": "user"}}, 2),
        ({"renamed": OLD["a"]}, 2),
        (OLD, 1),
    ],
)
def test_the_command_refuses_a_change_unless_the_builder_is_raised(file, turns, builder):
    with pytest.raises(SystemExit, match="BUILDER"):
        golden.rewrite(turns, builder, file)
    assert golden.read(file) == {"builder": 2, "turns": OLD}


@pytest.mark.parametrize(("turns", "builder"), [(OLD | {"b": {}}, 2), ({"a": {}}, 3)])
def test_the_command_adds_new_turns_and_takes_changes_from_a_higher_builder(file, turns, builder):
    golden.rewrite(turns, builder, file)
    assert golden.read(file) == {"builder": builder, "turns": turns}
