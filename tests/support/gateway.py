"""Talk to the gateway through the vendors' SDKs, as an application that keeps its own history does."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import anthropic
import httpx2
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from prebrief import Client

APIS = ["chat", "responses", "anthropic"]
HELLO = [{"role": "user", "content": "Hello."}]
PLAIN = {"extractor": "none", "policy": {"counter": "bytes", "recall": {"enabled": False}}}
"""Settings that are quick to load, for tests that need no memory."""
REFUSED = (openai.BadRequestError, anthropic.BadRequestError)


def user_says(content):
    return [{"role": "user", "content": content}]


@dataclass
class Gateway:
    client: Client
    address: str
    model: str
    key: str = "callers-own-key"

    @cached_property
    def openai(self):
        return openai.OpenAI(
            base_url=f"{self.address}/openai/v1", api_key=self.key, max_retries=0, http_client=self._http
        )

    @cached_property
    def anthropic(self):
        return anthropic.Anthropic(
            base_url=f"{self.address}/anthropic", api_key=self.key, max_retries=0, http_client=self._http
        )

    @cached_property
    def _http(self):
        return httpx2.Client(base_url=self.address, timeout=60)

    def with_key(self, key):
        return replace(self, key=key)

    def post(self, path, **arguments):
        """With no SDK and no key."""
        return self._http.post(path, **arguments)

    def create(self, api, history, **fields):
        calls, fields = self._call(api, history, fields)
        return calls.create(**fields)

    def ask(self, api, history, *, stream=False, **fields):
        """The whole answer; with `stream`, as the SDK's own accumulator adds it up."""
        if not stream:
            return self.create(api, history, **fields)
        calls, fields = self._call(api, history, fields)
        if api == "chat":
            # Its `stream` takes only strict tools, and raises for an answer that was cut off.
            state = ChatCompletionStreamState()
            for chunk in calls.create(stream=True, **fields):
                state.handle_chunk(chunk)
            return state.current_completion_snapshot
        with calls.stream(**fields) as events:
            if api == "anthropic":
                return events.get_final_message()
            *_, last = events
            assert last.type in ("response.completed", "response.incomplete")
            return last.response

    def _call(self, api, history, fields):
        fields = {"model": self.model, "input" if api == "responses" else "messages": history} | fields
        if api == "anthropic":
            return self.anthropic.messages, {"max_tokens": 1000} | fields
        return self.openai.responses if api == "responses" else self.openai.chat.completions, fields

    def conversations(self):
        return {record["conversation"] for record in self.client.export() if "role" in record}

    def chat(self, api="chat", **headers):
        return Chat(self, api, {f"Prebrief-{name}": value for name, value in headers.items()})

    def logged(self):
        """The texts of the log's messages, with those that were set aside."""
        return [record.get("text") for record in self.client.export() if "role" in record]


@dataclass
class Chat:
    gateway: Gateway
    api: str
    headers: dict
    history: list = field(default_factory=list)

    def say(self, content, **fields):
        self.history.append({"role": "user", "content": content})
        return self.go_on(**fields)

    def give(self, results, **fields):
        """`results` holds a text for each call of the last answer, by its id."""
        if self.api == "chat":
            self.history += [{"role": "tool", "tool_call_id": id_, "content": text} for id_, text in results.items()]
        elif self.api == "responses":
            self.history += [
                {"type": "function_call_output", "call_id": id_, "output": text} for id_, text in results.items()
            ]
        else:
            blocks = [{"type": "tool_result", "tool_use_id": id_, "content": text} for id_, text in results.items()]
            self.history.append({"role": "user", "content": blocks})
        return self.go_on(**fields)

    def go_on(self, **fields):
        answer = self.gateway.ask(self.api, self.history, extra_headers=self.headers, **fields)
        if self.api == "chat":
            self.history.append(answer.choices[0].message)
        elif self.api == "responses":
            self.history += answer.output
        else:
            self.history.append({"role": "assistant", "content": answer.content})
        return answer


def text_in(api, answer):
    if api == "anthropic":
        return "".join(block.text for block in answer.content if block.type == "text")
    return answer.output_text if api == "responses" else answer.choices[0].message.content or ""


def calls_in(api, answer):
    """Each call's name, by its id."""
    if api == "chat":
        return {call.id: call.function.name for call in answer.choices[0].message.tool_calls or ()}
    if api == "responses":
        return {item.call_id: item.name for item in answer.output if item.type == "function_call"}
    return {block.id: block.name for block in answer.content if block.type == "tool_use"}


def tool_for(api, name):
    schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
    if api == "anthropic":
        return {"name": name, "input_schema": schema}
    function = {"name": name, "parameters": schema}
    return {"type": "function"} | ({"function": function} if api == "chat" else function)
