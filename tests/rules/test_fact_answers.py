import pytest

from prebrief.pipeline.rules.facts.by_model import entries_in

BEES = '{"text": "Keeps bees", "quote": "my bees [] are well"}'
HENS = '{"text": "Keeps hens", "quote": "my hens"}'


@pytest.mark.parametrize(
    ("answer", "texts"),
    [
        (f"Nothing changes in [], but add: [{BEES}]", ["Keeps bees"]),
        (f"```json\n[{BEES}]\n```\nAlso:\n[ {HENS} ] and otherwise []", ["Keeps bees", "Keeps hens"]),
        (f'{{"removed": [], "added": [{BEES}]}}', ["Keeps bees"]),
        (f"In the form [{{...}}], see [1]: [{BEES}]", ["Keeps bees"]),
        ('There is no "quote" to give: []', []),
    ],
)
def test_every_list_in_an_answer_is_read(answer, texts):
    assert [entry["text"] for entry in entries_in(answer)] == texts


@pytest.mark.parametrize(
    "answer",
    [
        "Nothing new.",
        f"Nothing changes in [], but add: {BEES}",
        f"Nothing changes in [], but add: [{BEES},]",
        f'Known: [{{"text": "Lives in Lima", "key": "home"}}]. New: [{BEES},]',
        f"[{HENS}] and also {BEES}",
        f'[{{"facts": [{BEES}]}}]',
    ],
)
def test_an_entry_that_cannot_be_read_is_not_lost_in_silence(answer):
    assert entries_in(answer) is None
