import shutil

import pytest

from prebrief import Client, SettingsError, load_settings
from prebrief.pipeline.rules.documents.parse import parse
from tests.providers.samples import HANDBOOK, ask, beside, chat, sent, write

REFUND = "Are unused goods refunded?"


def test_documents_are_listed_in_the_system_message_and_loaded_beside_the_message(make_client, handbook):
    client = make_client(policy={"providers": handbook})
    asked, greeted = client.preview(ask(REFUND)), client.preview(ask("Hello!"))
    assert "- returns: Sending goods back\n- shipping: Shipping. Parcels" in asked.system
    assert asked.system == greeted.system
    assert "within 30 days" in beside(asked)
    assert "rotor" not in beside(asked)
    assert "knowledge" not in beside(greeted)
    assert "knowledge" not in beside(client.preview(ask("Who painted the Mona Lisa?")))


def test_a_follow_up_gets_the_document_of_the_exchange_before(make_client, handbook):
    client = make_client(policy={"providers": handbook})
    client.import_history(chat("My brake pads are squeaking", "They may be oily."))
    assert "Clean the rotor" in beside(client.preview(ask("Why?")))


def test_the_folder_is_relative_to_the_settings_file(tmp_path, sqlite_url):
    settings = "[policy.providers.knowledge]\noptions = { folder = 'docs' }"
    write(tmp_path / "bot", {"prebrief.toml": settings, "docs/returns.md": HANDBOOK["returns.md"]})
    with Client(load_settings(tmp_path / "bot/prebrief.toml", database_url=sqlite_url)) as client:
        assert "within 30 days" in beside(client.preview(ask(REFUND)))


def test_edits_are_picked_up_and_old_turns_replay_as_they_were(make_client, handbook, tmp_path):
    client = make_client(policy={"providers": handbook})
    list(client.run([ask(REFUND)], inline=True))
    write(tmp_path / "handbook", {"returns.md": "Unused goods are refunded within 60 days.", "bad.md": b"\xff\xfe\x00"})
    context = client.preview(ask(REFUND))
    assert "within 60 days" in beside(context)
    assert [row.source for row in context.receipt if "Save it as UTF-8" in row.reason] == ["bad.md"]
    assert context.degraded == ["knowledge.file"]
    shutil.rmtree(tmp_path / "handbook")
    assert "knowledge" in client.preview(ask(REFUND), strategy="full").degraded
    assert client.replay.verify().matched == 1


def test_a_file_that_cannot_be_read_is_named_at_start(make_client, handbook, tmp_path):
    write(tmp_path / "handbook", {"bad.md": "---\ntitle: [a\n  - b\n---\nText"})
    with pytest.raises(SettingsError, match=r"bad\.md: its front matter"):
        make_client(policy={"providers": handbook}).preview(ask("Hi"))


def test_a_skill_is_loaded_by_name_by_state_and_before_it_runs(make_client, tmp_path):
    files = {"triage/SKILL.md": "---\nname: triage\ndescription: Sort bugs\n---\nStep one.", ".git/x.md": "Hidden"}
    folder = write(tmp_path / "skills", files)
    (tmp_path / "skills/loop").symlink_to(folder)
    client = make_client(policy={"providers": {"skills": {"options": {"folder": folder}}}})
    plain = client.preview(ask("Thanks"))
    assert plain.system.count("\n- ") == 1
    assert "Step one." not in sent(plain)
    assert "Step one." in beside(client.preview(ask("Now /triage, please")))
    assert "Step one." in beside(client.preview(ask("triage"), point="before_skill"))
    client.set_state("c", {"skills": ["triage", "../unknown"]})
    assert "Step one." in beside(client.preview(ask("Thanks"), strategy="focused"))


def test_of_a_long_document_the_passages_that_match_are_loaded(make_client, tmp_path):
    filler = "\n\n".join(f"Clause {number} concerns the colour of office furniture." for number in range(150))
    text = f"# Manual\n\n{filler}\n\n## Alarm\n\nThe burglar alarm is reset with key 9.\n\n## More\n\n{filler}"
    options = {"folder": write(tmp_path / "docs", {"manual.md": text}), "document_tokens": 100}
    context = make_client(policy={"providers": {"knowledge": {"options": options}}}).preview(
        ask("Reset burglar alarm?")
    )
    assert "## Alarm\n\nThe burglar alarm is reset with key 9." in beside(context)
    assert max(row.tokens for row in context.receipt if row.section == "knowledge") <= 101


def test_a_long_list_loses_its_descriptions_and_then_its_end(make_client, tmp_path):
    folder = write(tmp_path / "docs", {f"page{number:02}.md": "Some words about a page." for number in range(30)})
    context = make_client(
        policy={"providers": {"knowledge": {"options": {"folder": folder, "list_tokens": 40}}}}
    ).preview(ask("Hi"))
    assert "- page00\n- page01\n" in context.system
    assert f"and {30 - context.system.count('- page')} more" in context.system


@pytest.mark.parametrize("budget", [150, 200, 260, 400])
@pytest.mark.parametrize("strategy", ["full", "focused"])
def test_documents_never_break_the_budget(make_client, handbook, budget, strategy):
    client = make_client(policy={"providers": handbook, "strategy": strategy})
    assert client.preview(ask("Refunds, parcels and brake pads?"), budget=budget).tokens <= budget


@pytest.mark.parametrize(
    ("text", "description", "body"),
    [
        ("\ufeff---\r\nDescription: Fees\r\n---\r\nBody\r\n", "Fees", "Body"),
        ("---\ndescription: Refunds: how long\n---\nBody", "Refunds: how long", "Body"),
        ("---\ndescription: >\n  Two\n  lines\ntags: [a, b]\n---\nBody", "Two lines", "Body"),
        ("---\ndescription: No\n---\nBody", "No", "Body"),
        ("---\nA rule, not front matter\n---\nBody", "--- A rule, not front matter --- Body", None),
        ("```\n# code\n\nmore\n```", "``` # code more ```", None),
    ],
)
def test_front_matter_is_read_as_people_write_it(text, description, body):
    document = parse("name", text)
    assert (document.description, document.text) == (description, body or text)


def test_a_file_saved_on_windows_is_read(make_client, tmp_path):
    files = {
        "a.md": "Café opening hours are nine to five.".encode("utf-16"),
        "b.MD": "Crème costs €2.".encode("cp1252"),
    }
    options = {"folder": write(tmp_path / "docs", files), "load": "all"}
    system = make_client(policy={"providers": {"knowledge": {"options": options}}}).preview(ask("Hi")).system
    assert "Café opening" in system
    assert "Crème costs €2." in system


@pytest.mark.parametrize("end", ["\r", "\r\n", "\r\r\n"])
def test_paragraphs_stay_apart_under_any_line_ends(end):
    text = "# Returns\n\nWithin 30 days.\n\nKeep the receipt.\n"
    assert parse("returns", text.replace("\n", end)) == parse("returns", text)
