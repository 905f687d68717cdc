"""A message's content as the APIs and frameworks write it: a list of texts, files, tool calls and their results."""

import json
import mimetypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from prebrief.importers.columns import plain
from prebrief.importers.document import Document, quoted
from prebrief.importers.shapes import a_string
from prebrief.schemas.attachment import MAX_ATTACHMENTS, Attachment
from prebrief.schemas.base import Json

_TEXT = {"", "text", "inputtext", "outputtext", "refusal"}
_REASONING = {"thinking", "redactedthinking", "reasoning", "think", "thought"}
_CALLS = {"tooluse", "toolcall", "functioncall", "customtoolcall", "toolinvocation", "dynamictool"}
_RESULTS = {"toolresult", "toolcallresponse", "functionresponse", "functioncalloutput", "customtoolcalloutput"}
_FILES = {"image", "imageurl", "inputimage", "imagefile", "file", "inputfile", "document", "audio", "inputaudio"}
_FILES |= {"blob", "uri", "inlinedata", "filedata", "media"}
_INNER = ("tool_call", "toolInvocation", "functionCall", "functionResponse", "function", "image_url", "image_file")
_INNER_OF_A_FILE = ("source", "file", "input_audio", "inlineData", "inline_data", "fileData")
_CALL_ID = ("call_id", "toolCallId", "tool_use_id", "tool_call_id", "id")
_OUTPUT = ("output", "result", "response")


@dataclass
class Said:
    """One message of ours. A part that is a result ends it."""

    texts: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    files: list[Json] = field(default_factory=list)
    is_result: bool = False
    answers: str | None = None

    def __bool__(self) -> bool:
        return bool(self.is_result or self.calls or self.files or any(map(str.strip, self.texts)))


def is_item_of_a_tool(item: Json) -> bool:
    return plain(str(item.get("type"))) in _CALLS | _RESULTS


def said_in(document: Document, content: Any, made_id: str) -> Iterator[Said]:
    if not isinstance(content, list):
        yield Said([json.dumps(content) if isinstance(content, dict) else a_string(document, content, "content")])
        return
    own, results = Said(), list[Said]()
    for number, given in enumerate(content):
        kind, part = _opened(given)
        if kind in _RESULTS:
            results.append(_result(document, _first(part, *_CALL_ID), _first(part, "content", *_OUTPUT)))
        elif kind in _CALLS:
            call = _first(part, *_CALL_ID) or f"{made_id}_{number}"
            function = {"name": _first(part, "name", "toolName"), "arguments": _arguments(part)}
            own.calls.append({"id": call, "function": function})
            if (output := _first(part, *_OUTPUT)) is not None:
                results.append(_result(document, call, output))
        else:
            if results and own.calls and kind in _TEXT:
                yield from (own, *results)
                own, results = Said(), []
            _add(document, own, kind, part)
    yield from (own, *results) if own.calls else (*results, own)


def _opened(given: Any) -> tuple[str, Json]:
    """Its kind, and its fields with those of any object that it only wraps."""
    if not isinstance(given, dict):
        return "text", {"text": given if isinstance(given, str) else None}
    wrapped = [key for key in (*_INNER, *_INNER_OF_A_FILE) if isinstance(given.get(key), dict)]
    named = str(given.get("type") or next(iter(wrapped), "thought" if given.get("thought") else ""))
    part = given | {key: value for each in wrapped for key, value in given[each].items()}
    if named.startswith("tool-") and plain(named) not in _CALLS | _RESULTS:
        return "toolcall", part | {"name": named.removeprefix("tool-")}
    return plain(named), part


def _add(document: Document, own: Said, kind: str, part: Json) -> None:
    text = _first(part, "text", "value", "content", "refusal")
    text = text.get("value") if isinstance(text, dict) else text
    if kind in _FILES:
        if (file := attachment(part, kind)) and len(own.files) < MAX_ATTACHMENTS:
            own.files.append(file)
        else:
            document.skip("media")
    elif kind in _TEXT:
        own.texts += [text] if text and isinstance(text, str) else []
    else:
        document.skip("reasoning" if kind in _REASONING else f"part of the type {quoted(part.get('type'))}")


def _result(document: Document, call: Any, output: Any) -> Said:
    if isinstance(output, dict) and output.keys() == {"type", "value"}:
        output = output["value"]
    own = Said(is_result=True, answers=call)
    if isinstance(output, list) and output and all(_opened(each)[0] in (_TEXT | _FILES) - {""} for each in output):
        for each in output:
            _add(document, own, *_opened(each))
    elif output not in (None, []):
        own.texts.append(output if isinstance(output, str) else json.dumps(output, ensure_ascii=False))
    return own


def _arguments(part: Json) -> Any:
    given = _first(part, "arguments", "input", "args")
    return given if isinstance(given, str | dict) else {} if given is None else json.dumps(given)


def attachment(part: Json, kind: str = "file") -> Json | None:
    """With its data or address if that can be used, and otherwise by its name alone."""
    name = _first(part, "filename", "file_name", "name", "title")
    held = _first(part, "url", "image_url", "uri", "fileUri", "file_url", "file_data", "data", "image", "content")
    claimed = _first(part, "media_type", "mediaType", "mime_type", "mimeType", "content_type")
    claimed = claimed or mimetypes.guess_type(str(name or held)[:2000].partition("?")[0])[0]
    is_image = "image" in kind or part.get("modality") == "image"
    described = {"media_type": claimed or ("image/jpeg" if is_image else "application/octet-stream"), "name": name}
    source = {"url" if str(held).startswith(("http:", "https:")) else "data": held}
    # The bytes say what an image is, whatever it is called.
    for fields in (described | source, described | source | {"media_type": "application/octet-stream"}, described):
        try:
            return Attachment.model_validate(fields).model_dump(exclude_none=True)
        except ValidationError:
            continue
    return None


def _first(part: Json, *names: str) -> Any:
    return next((part[name] for name in names if part.get(name) is not None), None)
