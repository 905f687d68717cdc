"""Calls a model through the official OpenAI or Anthropic SDK. One call is one attempt: retries belong to the caller."""

import json
import logging
import os
import re
import threading
import time
import uuid
from typing import Any
from urllib.parse import urlsplit

import orjson

from prebrief.pipeline.adapters.llm.answers import from_anthropic, from_openai
from prebrief.pipeline.adapters.llm.failures import refusal
from prebrief.schemas import request_formats
from prebrief.schemas.base import Json
from prebrief.schemas.completion import Completion, ModelError, Usage
from prebrief.schemas.event import MAX_EVENT_BYTES
from prebrief.schemas.settings.llm import LlmSettings

__all__ = ["Completion", "Llm", "ModelError", "Usage"]

_ANTHROPIC_MAX_TOKENS = 4096
_CONNECT_SECONDS = 10.0
_REFUSES_MAX_TOKENS = re.compile(r"o\d|gpt-[5-9]")
# The SDKs will not start without a key, and local servers take any.
_NO_KEY = "no-key"
_NEED_TOOLS = ("tool_choice", "parallel_tool_calls")


class Llm:
    """Safe to share between threads. The SDK is imported and connected at the first call, so after any fork."""

    def __init__(self, settings: LlmSettings) -> None:
        self.settings = settings
        self._client: Any = None
        self._lock = threading.Lock()

    def complete(self, request: Json, *, timeout: float | None = None, max_tokens: int | None = None) -> Completion:
        """Takes a request in canonical or Anthropic form. Raises `ModelError`."""
        return self._call(self._body(request, max_tokens, cache=self.settings.cache_breakpoints), timeout)

    def ask(self, system: str, user: str, *, timeout: float | None = None, max_tokens: int | None = None) -> str:
        messages = [{"role": "system", "content": system}] if system.strip() else []
        request = {"messages": [*messages, {"role": "user", "content": user}]}
        return self._call(self._body(request, max_tokens, cache=False), timeout).text

    def connect(self) -> None:
        """Pays for the SDK's import now, so that no call with a short deadline has to."""
        with self._lock:
            if self._client is None:
                self._client = _new_client(self.settings)

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
        if client is not None:
            client.close()

    def _body(self, request: Json, max_tokens: int | None, *, cache: bool) -> Json:
        settings = self.settings
        if not settings.model:
            raise ModelError("No model is set. Set model in [llm].")
        limit = max_tokens or settings.max_tokens
        options = {
            key: value for key, value in settings.options.items() if request.get("tools") or key not in _NEED_TOOLS
        }
        body = {"model": settings.model, **options}
        if settings.api == "anthropic":
            rendered = (
                request
                if request_formats.is_anthropic(request)
                else request_formats.for_anthropic(request, cache=cache)
            )
            return body | rendered | {"max_tokens": _beyond_thinking(limit or _ANTHROPIC_MAX_TOKENS, options)}
        if request_formats.is_anthropic(request):
            raise ModelError('The request is in Anthropic\'s form. Set format = "openai" in [policy].')
        return body | request_formats.for_openai(request) | ({_limit_parameter(settings): limit} if limit else {})

    def _call(self, body: Json, timeout: float | None) -> Completion:
        raw = self._post(body, self.settings.timeout if timeout is None else timeout)
        read = from_anthropic if self.settings.api == "anthropic" else from_openai
        try:
            answer = json.loads(raw.decode(errors="replace"))
            if isinstance(answer, dict) and (error := answer.get("error")):
                # Gateways that send the status before the model has answered report its failure under a 200.
                code = error.get("code") if isinstance(error, dict) else None
                raise self._refusal(code if code in range(400, 600) else 502, raw, {})
            completion = read(answer, uuid.uuid4().hex)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            problem = f"The model's server did not answer in the form of the {self.settings.api} API."
            raise ModelError(f"{problem} Check api and base_url in [llm].", "retry", status=200) from None
        if not completion.text.strip() and not completion.tool_calls:
            remedy = "Raise max_tokens in [llm]." if completion.finish_reason == "length" else "Try again."
            raise ModelError(f"The model gave an empty reply. {remedy}", "retry", status=200)
        return completion

    def _post(self, body: Json, seconds: float) -> bytes:
        """Through the SDK's plain `post`: its typed methods refuse other vendors' fields and copy every message."""
        import httpx2

        if self._client is None:
            self.connect()
        if seconds <= 0:
            raise _timed_out(0)
        deadline = time.monotonic() + seconds
        path = "/v1/messages" if self.settings.api == "anthropic" else "/chat/completions"
        options = {"timeout": httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))}
        content = _encoded(body)
        try:
            response = self._client.post(path, cast_to=httpx2.Response, content=content, options=options, stream=True)
            return _read(response, deadline, seconds)
        except (httpx2.HTTPError, _sdk(self.settings).APIError) as error:
            failure = self._failure(error, seconds)
        # Raised out here, so that no traceback or error tracker shows the SDK's exception with its request.
        raise failure

    def _failure(self, error: Any, seconds: float) -> ModelError:
        import httpx2

        sdk = _sdk(self.settings)
        if isinstance(error, sdk.APIStatusError):
            body = error.body if isinstance(error.body, str) else json.dumps(error.body)
            return self._refusal(error.status_code, body.encode(errors="replace"), error.response.headers)
        if isinstance(error, sdk.APITimeoutError | httpx2.TimeoutException):
            return _timed_out(seconds)
        host = urlsplit(self.settings.base_url or "").netloc.rpartition("@")[2] or self.settings.api
        cause = type(error.__cause__ or error).__name__
        return ModelError(f"The connection to {host} failed ({cause}). Check the server and base_url.", "retry")

    def _refusal(self, status: Any, body: bytes, headers: Any) -> ModelError:
        text, variable = body.decode(errors="replace"), self.settings.key_variable
        if key := os.environ.get(variable, "").strip():
            text = text.replace(key, "[key]") if len(key) > 7 else text
        return refusal(status, text, headers, now=time.time(), key_variable=variable)


def _sdk(settings: LlmSettings) -> Any:
    if settings.api == "anthropic":
        import anthropic

        return anthropic
    import openai

    return openai


def _new_client(settings: LlmSettings) -> Any:
    variable = settings.key_variable
    key = os.environ.get(variable, "").strip()
    base_url = settings.base_url or os.environ.get(f"{settings.api.upper()}_BASE_URL") or None
    if not key and (settings.api_key_env or not base_url):
        raise ModelError(f"There is no key for the model. Set {variable} in the environment.")
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{variable} holds characters that no key has. Copy the key again.")
    sdk = _sdk(settings)
    # At the debug level an SDK may log whole requests. Its own OPENAI_LOG or ANTHROPIC_LOG still turns that on.
    if (logger := logging.getLogger(settings.api)).level == logging.NOTSET:
        logger.setLevel(logging.WARNING)
    if settings.api == "openai":
        return sdk.OpenAI(api_key=key or _NO_KEY, base_url=base_url, max_retries=0)
    # Anthropic's paths begin with /v1, and people copy the address from their OpenAI settings.
    base_url = base_url and base_url.rstrip("/").removesuffix("/v1")
    return sdk.Anthropic(api_key=key or _NO_KEY, base_url=base_url, max_retries=0)


def _limit_parameter(settings: LlmSettings) -> str:
    if settings.max_tokens_parameter != "auto":
        return settings.max_tokens_parameter
    is_openai = urlsplit(settings.base_url or "https://api.openai.com").hostname == "api.openai.com"
    return "max_completion_tokens" if is_openai or _REFUSES_MAX_TOKENS.match(settings.model or "") else "max_tokens"


def _beyond_thinking(limit: int, options: Json) -> int:
    """Anthropic refuses a limit that does not exceed the thinking budget."""
    thinking = options.get("thinking")
    budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
    return limit + budget if isinstance(budget, int) and limit <= budget else limit


def _encoded(body: Json) -> bytes:
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError:
        # A lone surrogate, in a prompt that never passed through an event.
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")


def _read(response: Any, deadline: float, seconds: float) -> bytes:
    """The SDKs time each read alone, so a server that trickles blank lines would never time out."""
    received = bytearray()
    try:
        for chunk in response.iter_bytes():
            received += chunk
            if time.monotonic() > deadline:
                raise _timed_out(seconds)
            if len(received) > MAX_EVENT_BYTES:
                raise ModelError(f"The model's answer is over {MAX_EVENT_BYTES:,} bytes. Set max_tokens in [llm].")
    finally:
        response.close()
    return bytes(received)


def _timed_out(seconds: float) -> ModelError:
    return ModelError(f"The model did not answer within {seconds:g} s. Try again, or raise timeout in [llm].", "retry")
