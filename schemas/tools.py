"""Tool definitions, in the form of Chat Completions whichever API's form they came in."""

from typing import Annotated, Any

from pydantic import AfterValidator

from prebrief.schemas.base import Json


def wrapped(tool: Any) -> Any:
    if not isinstance(tool, dict) or "function" in tool or "name" not in tool:
        return tool
    if tool.get("type", "function") not in ("function", "custom") or "format" in tool:
        return tool
    if "inputSchema" in tool:
        # As an MCP server lists it, with fields that no model's API takes.
        tool = {key: tool[key] for key in ("name", "description") if tool.get(key)} | {
            "parameters": tool["inputSchema"]
        }
    function = {"parameters" if key == "input_schema" else key: value for key, value in tool.items() if key != "type"}
    return {"type": "function", "function": function}


def _as_functions(tools: tuple[Json, ...]) -> tuple[Json, ...]:
    tools = tuple(map(wrapped, tools))
    for number, tool in enumerate(tools, 1):
        function = tool.get("function")
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise ValueError(f'tool {number} is not of the form {{"type": "function", "function": {{"name": …}}}}')
    return tools


Tools = Annotated[tuple[Json, ...], AfterValidator(_as_functions)]
