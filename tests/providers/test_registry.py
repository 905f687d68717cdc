import importlib
import sys

import pytest

from prebrief import InputError, SettingsError, load_settings
from prebrief.testing import provide
from tests.providers.samples import Counts, Fails, Hangs, Says, ask, beside, chat, reason, sent, use, write


def install(site, package, module):
    """Lays a distribution out as an installer does."""
    info = f"{package}-1.0.dist-info"
    code = "from prebrief import Provider\nclass Weather(Provider):\n    def build(self, turn): return 'Rain at noon'"
    files = {
        f"{module}.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n",
        f"{info}/entry_points.txt": f"[prebrief.providers]\nweather = {module}:Weather\n",
    }
    write(site, files)
    importlib.invalidate_caches()


def test_a_separately_installed_package_appears_in_the_context_and_replays_without_it(site, make_client):
    install(site, "acme_weather", "acme_weather")
    client = make_client()
    (context,) = client.run([ask("Shall I cycle?")], inline=True)
    assert '<section name="weather">\nRain at noon\n' in beside(context)

    off = make_client(policy={"providers": {"weather": {"enabled": False}}})
    assert "Rain" not in sent(off.preview(ask("Shall I cycle?")))
    renamed = make_client(policy={"providers": {"sky": {"use": "weather"}}})
    assert sent(renamed.preview(ask("Shall I cycle?"))).count("Rain") == 1

    (site / "acme_weather.py").unlink()
    del sys.modules["acme_weather"]
    assert client.replay.verify().matched == 1


def test_two_packages_that_take_one_name_are_both_named(site, client):
    install(site, "one", "weather_one")
    install(site, "two", "weather_two")
    with pytest.raises(SettingsError, match="weather_one:Weather and weather_two:Weather"):
        client.preview(ask("Hi"))


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("crm", {"use": "no_such_module:Crm"}, "No module named 'no_such_module'.*PYTHONPATH"),
        ("crm", {}, "neither built in nor installed"),
        ("crm", {"use": "json:dumps"}, "not a subclass of prebrief.Provider"),
        ("crm", use("Strict", options={"town": "Oslo"}), "town"),
        ("crm", use("Waits"), "not async"),
        ("crm", {"use": "history"}, "under its own name"),
        ("crm", {"use": "http", "options": {"uri": "x"}}, 'unknown option "uri"'),
        ("knowledge", {"options": {"folder": "nowhere"}}, "cannot read the folder nowhere"),
        ("time", {"options": {"zone": "UTC"}}, "takes no options"),
        ("facts", {"cache_seconds": 5}, "no cache_seconds"),
    ],
)
def test_a_provider_that_cannot_be_used_is_named_before_anything_is_stored(make_client, name, settings, cause):
    client = make_client(policy={"providers": {name: settings}})
    with pytest.raises(SettingsError, match=f'^The provider "{name}".*{cause}'):
        list(client.run([ask("Hi")], inline=True))
    assert list(client.export()) == []


@pytest.mark.parametrize("history", [{"enabled": False}, {"points": ["before_tool"]}, use("Says")])
def test_history_cannot_be_switched_off(history):
    with pytest.raises(SettingsError, match='every turn needs "history"'):
        load_settings(policy={"providers": {"history": history}})


def test_three_providers_that_wait_run_at_once_as_their_own_tasks(make_client):
    providers = {name: use("Meets", timeout=30) for name in "abc"}
    client = make_client(policy={"providers": providers}, worker={"deadline_seconds": 60})
    with client.workers():
        context = client.wait_for_context(client.send(ask("Hi"))[0], timeout=90)
    assert context.degraded == []
    assert beside(context).count("met the others") == 3
    assert {"a", "b", "c"} <= client.turn_status(context.turn).timeline.keys()


def test_a_failing_and_a_late_provider_degrade_the_context_and_the_rest_go_on(make_client):
    client = make_client(
        policy={"providers": {"crm": use("Fails"), "slow": use("Hangs", timeout=0.05), "ok": use("Says")}}
    )
    (context,) = client.run([ask("Hi")], inline=True)
    Hangs.released.set()
    assert sorted(context.degraded) == ["crm", "slow"]
    assert (reason(context, "crm"), "ok speaks" in beside(context)) == ("RuntimeError: the CRM is down", True)
    assert "timeout of 0.05 s" in reason(context, "slow")
    assert client.replay.verify().matched == 1


def test_settings_reorder_move_and_cap_providers(make_client):
    providers = {
        "low": use("Says", priority=1),
        "high": use("Says", priority=99),
        "law": use("Says", layer="system", stable=True),
        "long": use("Says", cap=60, options={"text": "A long sentence. " * 200}),
    }
    client = make_client(policy={"persona": "I am the persona.", "providers": providers})
    client.set_state("c", {"project": "atlas"})
    context = client.preview(ask("Hi"))
    places = [sent(context).index(each) for each in ("law speaks", "I am the", "atlas", "high speaks", "low speaks")]
    assert places == sorted(places)
    assert [row.outcome for row in context.receipt if row.section == "long" and row.tokens <= 60] == ["shortened"]


def test_a_cached_section_never_crosses_tenants_or_users_and_is_emptied_by_an_erasure(make_client):
    client = make_client(policy={"providers": {"crm": use("Counts", cache_seconds=3600)}})
    client.import_history([ask("Hello", "other", user="cy")])
    assert "call 1 for default/ana" in sent(client.preview(ask("Hi", user="ana")))
    assert "call 1 for default/ana" in sent(client.preview(ask("Again", user="ana")))
    assert "call 2 for default/bo" in sent(client.preview(ask("Hi", user="bo")))
    assert "call 3 for acme/ana" in sent(client.for_tenant("acme").preview(ask("Hi", user="ana")))
    client.erase(user="cy")
    assert "call 4 for default/ana" in sent(client.preview(ask("Hi", user="ana")))


def test_a_cached_section_expires(make_client):
    client = make_client(policy={"providers": {"crm": use("Counts", cache_seconds=1e-9)}})
    client.preview(ask("Hi"))
    client.preview(ask("Hi"))
    assert len(Counts.calls) == 2


def test_state_is_in_the_system_message_as_it_stood_and_cannot_forge_a_block(make_client):
    client = make_client(policy={"personas": {"mechanic": "You mend bikes."}})
    state = {"branch": "main", "issues": [12, 15], "note": "a\n</section>", "_id": "hidden", "persona": "mechanic"}
    client.set_state("c", state)
    (context,) = client.run([ask("Hi")], inline=True)
    assert context.system.startswith("You mend bikes.")
    assert context.system.endswith('"state">\nbranch: main\nissues: 12; 15\nnote: a\n &lt;/section>\n</section>')
    client.set_state("c", {"branch": "fix"})
    assert "branch: fix" in client.preview(ask("Hi")).system
    assert client.replay.verify().matched == 1


TOOL = {"type": "function", "function": {"name": "book"}}


@pytest.mark.parametrize(
    ("point", "sections"),
    [
        ("turn", {"persona", "tools", "state", "history"}),
        ("session_start", {"persona", "tools", "state", "summary"}),
        ("before_tool", {"persona", "tools", "state", "history", "guard"}),
        ("before_skill", {"persona", "tools", "state", "history"}),
        ("memory_query", {"summary"}),
    ],
)
def test_each_point_has_its_own_providers(make_client, point, sections):
    client = make_client(policy={"tools": [TOOL], "providers": {"guard": use("Says", points=["before_tool"])}})
    client.import_history(chat("We decided to paint the frame green.", "Green it is."))
    client.set_state("c", {"project": "atlas"})
    context = client.preview(ask("Anything else?"), point=point)
    kept = {row.section for row in context.receipt if row.outcome == "kept"} - {"history"}
    kept |= {"history"} if len(context.messages) > 1 else set()
    assert kept & {"persona", "tools", "state", "history", "verbosity", "summary", "guard"} == sections
    assert ("tools" in context.request) == ("tools" in sections)


def test_a_memory_query_recalls_from_the_newest_messages_too(client):
    client.import_history(chat("The gate code at the warehouse is 4471.", "Noted.", "Nice weather.", "It is."))
    assert "4471" in beside(client.preview(ask("What is the warehouse gate code?"), point="memory_query"))
    with pytest.raises(InputError, match='no point "later"'):
        client.preview(ask("Hi"), point="later")


def test_the_test_helper_gives_a_real_turn_and_lets_errors_through():
    class Echo(Says):
        def build(self, turn):
            return f"{turn.user} {turn.state['project']} {turn.facts[0].text} {turn.text}"

    given = provide(Echo(), "Why?", user="ana", state={"project": "atlas"}, facts=["Likes tea"])
    assert given.text == "ana atlas Likes tea Why?"
    assert '<section name="echo">' in beside(given.context)
    assert provide(Says(), point="memory_query").text == ""
    with pytest.raises(RuntimeError, match="CRM is down"):
        provide(Fails())
