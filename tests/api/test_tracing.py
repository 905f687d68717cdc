import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from prebrief import TurnError, telemetry
from tests.support.events import user, words
from tests.support.model_server import Reply
from tests.support.nodes import Cluster

GATHERING = ["gather facts", "gather history", "gather summary", "gather verbosity"]


@pytest.fixture
def recording(monkeypatch):
    def start(sampler=None):
        exporter, provider = InMemorySpanExporter(), TracerProvider(sampler)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        # The global provider can be set only once in a process.
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
        return exporter.get_finished_spans

    return start


@pytest.fixture
def collector():
    """A loopback OTLP endpoint. It keeps each span with its resource's attributes."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            for each in sent.resource_spans:
                resource = {pair.key: pair.value.string_value for pair in each.resource.attributes}
                server.spans += [(resource, span) for scope in each.scope_spans for span in scope.spans]
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_two_processes_that_share_a_turn_export_one_trace(tmp_path, sqlite_url, redis_server, model, collector):
    llm = {"base_url": model.base_url, "model": "m"}
    with Cluster(tmp_path, database_url=sqlite_url, redis_url=redis_server.url, reply="llm", llm=llm) as cluster:
        workers = []
        for queues in ("assemble", "model"):
            endpoint = f"http://127.0.0.1:{collector.server_port}"
            cluster.environment |= {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_SERVICE_NAME": queues}
            workers.append(cluster.spawn("-m", "prebrief", "worker", "--queues", queues))
        cluster.client.wait_for_reply(cluster.client.send(user("Hello"))[0], timeout=200)
        (context,) = cluster.client.turns()
        for worker in workers:
            worker.terminate()
        assert [worker.wait() for worker in workers] == [0, 0]

    places = {span.name: resource["service.name"] for resource, span in collector.spans}
    assert places == dict.fromkeys(["backlog", *GATHERING, "join"], "assemble") | {"chat m": "model", "turn": "model"}
    assert {span.trace_id.hex() for _, span in collector.spans} == {f"00000000{context.turn}"}
    (root,) = (span for _, span in collector.spans if not span.parent_span_id)
    assert root.span_id.hex() == context.turn[:16]
    assert all(span is root or span.parent_span_id == root.span_id for _, span in collector.spans)


def test_each_call_is_a_span_under_the_standard_names_and_none_holds_text_or_names(make_client, model, recording):
    spans, client = recording(), make_client(reply="llm", llm=model.settings("openai"))
    model.script("overflow", Reply("Hi zanzibar", input_tokens=90, cached_tokens=40))
    with client.workers():
        client.wait_for_reply(client.send(user(f"Hello zanzibar {words(300)}", "zanzibar"))[0])

    failed, answered = (span for span in spans() if span.name.startswith("chat "))
    (root,) = (span for span in spans() if span.parent is None)
    assert (failed.attributes["error.type"], failed.status.is_ok, root.status.is_ok) == ("400", False, True)
    assert answered.attributes[gen_ai_attributes.GEN_AI_USAGE_INPUT_TOKENS] == 90
    assert answered.attributes[gen_ai_attributes.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS] == 40
    standard = {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    assert {name for name in answered.attributes if not name.startswith("prebrief.")} <= standard | {
        "gen_ai.usage.cache_write.input_tokens"
    }
    assert all(root.start_time <= span.start_time <= span.end_time <= root.end_time for span in spans())
    assert not any("zanzibar" in span.to_json() for span in spans())


def test_a_turn_that_does_not_fit_ends_its_trace_with_the_error(make_client, recording):
    spans, client = recording(), make_client(policy={"budget": 50, "oversize": "fail"})
    with client.workers(), pytest.raises(TurnError):
        client.wait_for_context(client.send(user(words(200)))[0])
    assert [span.attributes["error.type"] for span in spans() if span.parent is None] == ["BudgetError"]


def test_sampling_keeps_or_drops_whole_traces(client, recording):
    spans = recording(sampling.ParentBasedTraceIdRatio(0.5))
    list(client.run([user("Hello", id=str(number)) for number in range(30)], inline=True))
    roots = {span.context.trace_id for span in spans() if span.parent is None}
    assert 0 < len(roots) < 30
    assert {span.context.trace_id for span in spans()} == roots


@pytest.mark.parametrize(
    "name, value", [("SDK_DISABLED", "TRUE"), ("TRACES_EXPORTER", "none"), ("EXPORTER_OTLP_PROTOCOL", "grpc")]
)
def test_export_stays_off_when_the_standard_variables_say_so(client, monkeypatch, collector, name, value):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.server_port}")
    monkeypatch.setenv(f"OTEL_{name}", value)
    assert not telemetry.configure(client.settings)
