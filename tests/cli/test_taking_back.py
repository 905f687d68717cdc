import json

import pytest

from tests.support.files import attached, noise, png

NAME = "team/a"
TOOL = {"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}
CALL = {"id": "c1", "function": {"name": "look", "arguments": "{}"}}


def said(*events):
    return [{"conversation": NAME} | event for event in events]


def next_request(cli):
    (context,) = cli.json("preview", "-", "--conversation", NAME, stdin='{"text": "And now?"}')
    return json.dumps(context["request"])


def test_messages_are_edited_rewound_and_erased(cli):
    cli.ok("import", cli.file(said(*({"id": word, "text": f"Order {word}"} for word in ("apples", "pears", "plums")))))
    cli.ok("edit", NAME, "apples", "Order figs")
    cli.ok("rewind", NAME, "plums")
    assert "--yes" in cli.refusal("erase", "--conversation", NAME, "--message", "pears")
    assert "--conversation" in cli.refusal("erase", "--user", NAME, "--message", "pears", "--yes")
    assert cli.json("erase", "--conversation", NAME, "--message", "pears", "--yes")[0]["events"] == 1
    request = next_request(cli)
    assert [word for word in ("apples", "figs", "pears", "plums") if word in request] == ["figs"]
    assert 'no message "plums"' in cli.refusal("edit", NAME, "plums", "Too late")


def test_a_turn_is_cancelled_and_regenerated_and_show_says_so(cli, make_client):
    client = make_client(reply="external")
    with client.workers():
        turn = client.wait_for_context(client.send(said({"id": "m1", "text": "Go on"}))[0]).turn
    assert "is cancelled" in cli.ok("cancel", turn, "--text", "Once upon").out
    assert "Cancelled.\nReply: Once upon" in cli.ok("show", turn).out
    assert cli.json("regenerate", NAME)[0]["id"] == "m1"
    assert "Regenerated" in cli.ok("show", turn).out
    (status,) = cli.json("cancel", "--conversation", NAME, "--message", "m1")
    assert (status["cancelled"], status["turn"] != turn) == (True, True)
    late = cli.file(said({"role": "assistant", "reply_to": "m1", "text": "Late"}))
    assert "left out as cancelled 1" in cli.ok("send", late).out
    assert "either a turn" in cli.refusal("cancel", "--conversation", NAME)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('{"policy": {"persona": "Café staff"}}', "utf-16"),
        ('[policy]\r\npersona = "Café staff"\r\n', "utf-8-sig"),
        ('[assistants.desk.Policy]\npersona = "Café staff"\n', "cp1252"),
    ],
)
def test_an_assistant_is_read_as_people_save_it(cli, tmp_path, text, encoding):
    (tmp_path / "desk.txt").write_bytes(text.encode(encoding))
    assert cli.json("assistants", "put", "desk", "desk.txt")[0]["settings"] == {"policy": {"persona": "Café staff"}}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "is empty"),
        ('{\n"policy": {},\n}', "not valid JSON"),
        ('{"policy": {"budget": NaN}}', "NaN"),
        ("[{}]", "one JSON object"),
        ("[policy]\npersona = “Hi”", "line 2"),
        ("[policy]\npersona = 2025-03-04", "not stored"),
        ('persona = "Hi"', "persona"),
        ('model = "none"', 'no model "none"'),
    ],
)
def test_a_bad_assistant_is_refused_with_its_cause(cli, text, complaint):
    assert complaint in cli.refusal("assistants", "put", "desk", "-", stdin=text)
    assert cli.json("assistants", "list") == []


def test_versions_are_listed_compared_and_rolled_back(cli):
    cli.ok("assistants", "put", "desk", "-", stdin='policy.persona = "Be brief."')
    cli.ok("run", cli.file(said({"text": "Hello", "assistant": "desk"})), "--inline")
    longer = 'policy.persona = "Be thorough, patient and very polite."'
    assert "10% of new" in cli.ok("assistants", "put", "desk", "-", "--share", "0.1", stdin=longer).out
    assert "1 of 1 turn would change" in cli.ok("assistants", "compare", "desk", 1, 2).out
    assert "version 3" in cli.ok("assistants", "rollback", "desk").out
    assert [each["version"] for each in cli.json("assistants", "versions", "desk")] == [1, 2, 3]
    assert "Be brief." in cli.ok("assistants", "list").out
    assert "Assistant: desk, version 1." in cli.ok("show").out


def test_flags_name_the_assistant_and_attach_files(cli, tmp_path):
    cli.configure('[assistants.desk.policy]\npersona = "Be brief."')
    flags, message = ("-", "--conversation", NAME, "--to", "desk", "--attach"), '{"text": "Look"}'
    for seed, name in enumerate(("a.png", "b.PNG")):
        (tmp_path / name).write_bytes(png(seed=seed))
        assert cli.json("send", *flags, name, stdin=message)[0]["status"] == "stored"
    assert [(each["assistant"], each["attachments"]) for each in cli.json("export")] == [
        ("desk", [attached(png(seed=0), name="a.png")]),
        ("desk", [attached(png(seed=1), name="b.PNG")]),
    ]
    shown = cli.ok("preview", *flags, "a.png", "--request", stdin=message).out
    assert ("Be brief." in shown, attached(png())["data"][:30] in shown) == (True, False)
    assert "there are 2" in cli.refusal("send", *flags, "a.png", stdin=f"{message}\n{message}")
    assert "c.png" in cli.refusal("send", *flags, "c.png", stdin=message)
    assert 'no assistant "till"' in cli.refusal("send", "-", "--conversation", NAME, "--to", "till", stdin=message)


def test_chat_talks_to_an_assistant_whose_model_is_the_only_one(cli, model):
    fast = f'[models.fast]\nmodel = "stub"\nbase_url = "{model.base_url}"'
    cli.configure(f'{fast}\n[assistants.desk]\nmodel = "fast"\nreply = "llm"')
    assert cli.json("chat", "--assistant", "desk", stdin="Hello\n")[0]["text"]
    assert cli.json("show")[0]["assistant"] == "desk"


def test_an_export_with_everything_in_it_imports_whole_and_then_as_repeats(cli, client, tmp_path):
    client.assistants.put("desk", {"policy": {"persona": "Be brief."}})
    options = {"system": "Be dry.", "tools": [TOOL], "budget": 5000, "params": {"temperature": 0}}
    client.send(said({"id": "m1", "text": "Look", "assistant": "desk", "options": options, "metadata": {"items": [1]}}))
    client.send(
        said(
            {"role": "assistant", "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "c1", "text": "42"},
            {"role": "assistant", "reply_to": "m1", "text": "It is", "ending": "cut_off"},
        )
    )
    client.send(
        said({"id": "m2", "attachments": [attached(noise(1850, seed)) for seed in (1, 2)]}, {"id": "m3", "text": "No"})
    )
    client.edit(NAME, "m1", "Look again")
    client.rewind(NAME, "m3")
    exported = cli.ok("export").out
    (tmp_path / "all.jsonl").write_text(exported)

    first, second = (cli.json("import", "all.jsonl", "--tenant", "copy")[0] for _ in range(2))
    assert (first["stored"], second["stored"], second["repeated"]) == (9, 0, 9)
    is_same = cli.ok("export", "--tenant", "copy").out == exported
    assert is_same


def test_another_products_attachments_and_metadata_are_still_left_unread(cli, tmp_path):
    (tmp_path / "desk.csv").write_text("conversation,text,attachments,metadata\na,Hello,scan.pdf,none\n")
    other = cli.file([{"ticket_id": 5, "body": "Hello", "attachments": [{"file_name": "scan.pdf"}]}])
    assert cli.json("import", "desk.csv", other)[0]["stored"] == 2
