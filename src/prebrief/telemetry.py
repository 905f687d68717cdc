"""Export traces over OTLP, as the standard OTEL_ variables say."""

import logging
import os
import threading

from prebrief import __version__
from prebrief.schemas.settings.general import Settings

log = logging.getLogger(__name__)

_lock = threading.Lock()


def configure(settings: Settings) -> bool:
    """True if it set up export. A tracer provider that the application set up is left as it is, and gets the spans."""
    exporter, has_endpoint = _variable("TRACES_EXPORTER"), bool(_for_traces("ENDPOINT"))
    if _variable("SDK_DISABLED") == "true" or exporter == "none" or not (has_endpoint or exporter == "otlp"):
        return False
    if _for_traces("PROTOCOL") == "grpc":
        log.warning("No traces are sent: prebrief speaks OTLP over HTTP. Use http/protobuf, usually on port 4318.")
        return False
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        log.warning("No traces are sent: an OTLP endpoint is set, but the extra [otel] is not installed.")
        return False

    with _lock:
        if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            return False
        ours = {"service.name": "prebrief", "service.version": __version__, "prebrief.reply": settings.reply}
        provider = TracerProvider(resource=Resource.create(ours).merge(OTELResourceDetector().detect()))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(provider)
    return True


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _for_traces(name: str) -> str:
    return _variable(f"EXPORTER_OTLP_TRACES_{name}") or _variable(f"EXPORTER_OTLP_{name}")
