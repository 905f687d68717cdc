"""Images, documents and audio in a request, and what each vendor refuses of them."""

import base64
import re
from typing import NamedTuple

from tests.support.vendors.common import RefusedError, require

_PARTS = {
    "openai": {"image_url": "image", "file": "document", "input_audio": "audio"},
    "responses": {"input_image": "image", "input_file": "document"},
    "anthropic": {"image": "image", "document": "document"},
}
_SIGNATURES = {
    "image": {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8", "image/gif": b"GIF8", "image/webp": b"RIFF"},
    "document": {"application/pdf": b"%PDF"},
    "audio": {"wav": b"RIFF", "mp3": (b"ID3", b"\xff")},
}
_TAKEN = {"openai": "image document", "anthropic": "image document", "deepseek": "", "mistral": "image"}


class File(NamedTuple):
    role: str
    kind: str
    content: bytes | str
    """Its bytes, or its URL."""


def files_in(call):
    found = []
    for block in call.blocks:
        parts = [] if block.kind in ("definition", "text", "thinking", "call") else [block.raw]
        if block.kind == "result":
            inner = block.raw.get("content") or block.raw.get("output")
            parts = [part for part in inner if "text" not in part] if isinstance(inner, list) else []
        found += [_file(call.api, block.role, part) for part in parts if part["type"] != "refusal"]
    return found


def _file(api, role, part):
    kind = _PARTS[api].get(part["type"])
    require(kind, f"Invalid value: '{part['type']}' is no type of content here.", code="invalid_value")
    held = part if api == "responses" else part["source" if api == "anthropic" else part["type"]]
    require(api != "openai" or "file_url" not in held, "Unknown parameter: 'file.file_url'.", code="unknown_parameter")
    require("file_data" not in held or held.get("filename"), "Missing required parameter: 'filename'.")
    media_type, data = held.get("media_type") or held.get("format"), held.get("data")
    if data is None:
        address = next(held[key] for key in ("url", "image_url", "file_url", "file_data") if key in held)
        if "file_data" not in held and address.lower().startswith(("http://", "https://")):
            return File(role, kind, address)
        inline = re.fullmatch(r"data:([^;]+);base64,(.*)", address)
        require(inline and api != "anthropic", "Invalid URL: expected a web address or a base64 data URL.")
        media_type, data = inline.groups()
    try:
        content = base64.b64decode(data, validate=True)
    except ValueError:
        raise RefusedError("Invalid base64 data.", code="invalid_base64") from None
    require(media_type in _SIGNATURES[kind], f"Unsupported media type '{media_type}'.")
    require(content.startswith(_SIGNATURES[kind][media_type]), f"The data does not match the type '{media_type}'.")
    return File(role, kind, content)


def check(call):
    files, vendor = files_in(call), call.model.vendor
    taken = "audio" if "audio" in call.body["model"] else _TAKEN.get(vendor, "image document audio")
    for role, kind, content in files:
        require(role == "user" or (role == "tool" and call.api != "openai"), f"A {role} message cannot hold a file.")
        require(kind in taken, f"This model does not support {kind} input.")
        is_too_large = (vendor, kind) == ("anthropic", "image") and len(content) * 4 / 3 > 5 * 2**20
        require(not is_too_large, "image exceeds 5 MB maximum")
    require(vendor != "anthropic" or len(files) <= 100, "Too many images and documents: the maximum is 100.")
    megabytes = {"anthropic": 32, "gemini": 20}.get(vendor, 50)
    require(sum(len(file.content) for file in files) * 4 / 3 <= megabytes * 10**6, "Request too large.", status=413)
