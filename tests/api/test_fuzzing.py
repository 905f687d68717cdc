"""A seeded schemathesis run. PREBRIEF_TEST_EXAMPLES asks for a longer one."""

import os
from collections import Counter

import hypothesis
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from prebrief.api import create_app
from tests.support.events import exchanges, user

EXAMPLES = int(os.environ.get("PREBRIEF_TEST_EXAMPLES", 3))
CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]


def filled(client):
    """The names of what it then holds."""
    client.import_history(exchanges(3))
    with client.workers():
        turn = client.wait_for_context(client.send(user("Hello"))[0], timeout=100).turn
    fact = client.facts.add("c", "Rides").id
    return {"conversation": "c", "user": "c", "turn": turn, "fact": fact, "purpose": "review"}


def test_no_generated_request_gets_a_5xx_or_an_answer_outside_the_document(
    make_client, listening, key_for, sqlite_url, postgres_url
):
    # Making a request costs far more than answering it, so each goes to both databases.
    clients = [
        make_client(database_url=url, reply="external", server={"ready_seconds": 10**6})
        for url in (sqlite_url, postgres_url)
    ]
    servers = [(listening(client), key_for(client, None, "admin"), filled(client)) for client in clients]
    document = create_app(clients[0]).openapi()
    for operations in document["paths"].values():
        for operation in operations.values():
            # Or half of the requests would end at a made-up key.
            operation.pop("security", None)
    statuses = Counter()

    def send(case):
        # Half of the requests name what exists, to get past the 404.
        names_what_exists = statuses.total() % 4 and case.path != "/v1/erase"
        if (case.method.upper(), case.path) == ("POST", "/v1/events"):
            case.query = (case.query or {}) | {"timeout": 0}
        for address, headers, known in servers:
            real = (known if names_what_exists else {}) | {"timeout": 0}
            for part in (case.path_parameters, case.query, case.body):
                if isinstance(part, dict):
                    part.update({name: value for name, value in real.items() if name in part})
            statuses[
                case.call_and_validate(base_url=address, headers=headers, checks=CHECKS, timeout=100).status_code
            ] += 1

    settings = hypothesis.settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    for found in schemathesis.openapi.from_dict(document).get_all_operations():
        operation = found.ok()
        for mode in schemathesis.GenerationMode:
            if mode is schemathesis.GenerationMode.POSITIVE or operation.query or operation.body:
                cases = hypothesis.given(operation.as_strategy(generation_mode=mode))
                hypothesis.seed(6)(settings(cases(lambda case: send(case))))()
    print(f"{statuses.total()} requests: {dict(sorted(statuses.items()))}")
    assert {200, 202, 404, 422} <= statuses.keys() and 401 not in statuses
