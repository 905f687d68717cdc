"""Seeded schemathesis runs. PREBRIEF_TEST_EXAMPLES asks for a longer one."""

import os

import httpx
import hypothesis
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from tests.support.events import exchanges

EXAMPLES = int(os.environ.get("PREBRIEF_TEST_EXAMPLES", 4))
CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]


def test_no_generated_request_gets_a_5xx_or_an_answer_outside_the_document(make_client, listening, database_url):
    client = make_client(database_url=database_url, reply="external", server={"ready_seconds": 10**6})
    address = listening(client)
    client.import_history(exchanges(3))
    with client.workers():
        turn = client.wait_for_context(client.send({"conversation": "c", "text": "Hello"})[0]).turn
    known = {"conversation": "c", "user": "c", "turn": turn, "fact": client.facts.add("c", "Rides").id}
    known |= {"purpose": "review"}

    schema = schemathesis.openapi.from_dict(httpx.get(f"{address}/openapi.json", trust_env=False).json())
    statuses = []

    def fuzz(operation, mode):
        @hypothesis.seed(6)
        @hypothesis.settings(
            max_examples=EXAMPLES,
            deadline=None,
            database=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(operation.as_strategy(generation_mode=mode))
        def run(case):
            for part in (case.path_parameters, case.query, case.body):
                if isinstance(part, dict):
                    # Half of the requests name what exists, to get past the 404. None waits.
                    real = (known if len(statuses) % 2 and operation.path != "/v1/erase" else {}) | {"timeout": 0}
                    part.update({name: value for name, value in real.items() if name in part})
            if operation.path == "/v1/events":
                case.query = (case.query or {}) | {"timeout": 0}
            statuses.append(case.call_and_validate(base_url=address, checks=CHECKS).status_code)

        run()

    for found in schema.get_all_operations():
        operation = found.ok()
        fuzz(operation, schemathesis.GenerationMode.POSITIVE)
        if operation.query or operation.body:
            fuzz(operation, schemathesis.GenerationMode.NEGATIVE)
    print(f"{len(statuses)} requests: {dict(sorted((s, statuses.count(s)) for s in set(statuses)))}")
    assert {200, 202, 404, 422} <= set(statuses)
