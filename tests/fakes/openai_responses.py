"""The Responses API's wire format, and the errors that it returns for a request."""

import json

from tests.fakes.openai_rules import strict_faults, tool_faults

PARAMETERS = {"model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls"}
PARAMETERS |= {"text", "reasoning", "include", "store", "stream", "max_output_tokens"}
PARAMETERS |= {"temperature", "top_p", "metadata", "user", "service_tier", "truncation"}
ITEM_FIELDS = {
    "message": {"role", "content", "phase"},
    "reasoning": {"summary", "content", "encrypted_content"},
    "function_call": {"call_id", "name", "arguments"},
    "function_call_output": {"call_id", "output"},
}
INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}


def find_errors(body, reasoning_by_call_id):
    """Yield a `(param, message)` pair for each invalid part of `body`."""
    for name in body.keys() - PARAMETERS:
        yield name, f"Unknown parameter: '{name}'."
    if body["model"].startswith("gpt-4"):
        for name in body.keys() & {"reasoning", "include"}:
            yield name, f"'{name}' is not supported with this model."
    elif body.get("reasoning", {}).get("effort") != "none":
        for name in body.keys() & {"temperature", "top_p"}:
            yield name, f"'{name}' is not supported with this model."
    tools = body.get("tools", [])
    if any("name" not in tool for tool in tools):
        yield "tools[0].name", "Missing required parameter."
    else:
        yield from (("tools[0].parameters", message) for message in tool_faults(tools))
    if schema := body.get("text", {}).get("format"):
        yield from (("text.format.schema", message) for message in strict_faults(schema["schema"]))
    yield from (("input", message) for message in _find_item_errors(body, reasoning_by_call_id))


def _find_item_errors(body, reasoning_by_call_id):
    items = body["input"]
    ids = [item.get("id") for item in items]
    for item in items:
        kind = item.get("type", "message")
        for name in item.keys() - ITEM_FIELDS[kind] - {"type", "id", "status"}:
            yield f"Unknown parameter: '{name}'."
        if kind == "reasoning" and item.get("encrypted_content") != f"encrypted:{item['id']}":
            yield f"Item '{item['id']}' not found. Items are not persisted when store is false."
        if kind == "function_call":
            json.loads(item["arguments"])
            if "id" in item and reasoning_by_call_id.get(item["call_id"]) not in [*ids, None]:
                yield f"Item '{item['id']}' was provided without its required reasoning item."
        if kind == "message" and isinstance(item["content"], list):
            is_output = item["role"] == "assistant"
            allowed = ("output_text", "refusal") if is_output else ("input_text", "input_image")
            for part in item["content"]:
                if part["type"] not in allowed or not isinstance(part.get("image_url", ""), str):
                    yield f"Invalid content part: '{part['type']}'."
    calls, outputs = (
        sorted(item["call_id"] for item in items if item.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    if calls != outputs:
        yield "Each function call needs exactly one output."


def build_response(answer, calls, request_number):
    output = []
    if answer.reasoning:
        id = f"rs_{request_number}"
        output.append(
            {"type": "reasoning", "id": id, "summary": [], "encrypted_content": f"encrypted:{id}"}
        )
    if answer.text or answer.refusal:
        part = {"type": "output_text", "text": answer.text, "annotations": []}
        output.append(
            {
                "type": "message",
                "id": f"msg_{request_number}",
                "role": "assistant",
                "status": "completed",
                "phase": "commentary" if calls else "final_answer",
                "content": [
                    {"type": "refusal", "refusal": answer.refusal} if answer.refusal else part
                ],
            }
        )
    for call in calls:
        ids = {"id": f"fc_{call['id']}", "call_id": call["id"]}
        output.append({"type": "function_call", "status": "completed", **ids, **call["function"]})
    reason = INCOMPLETE_REASONS.get(answer.finish)
    return {
        "object": "response",
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "output": output,
        "usage": answer.tokens and {"input_tokens": answer.tokens - 1, "output_tokens": 1},
    }


def create_text_delta(text):
    indexes = {"output_index": 0, "content_index": 0}
    return {"type": "response.output_text.delta", "delta": text, **indexes}


def create_item_events(items):
    for index, item in enumerate(items):
        common = {"output_index": index}
        if item["type"] == "function_call":
            yield {"type": "response.output_item.added", "item": item | {"arguments": ""}, **common}
            delta = {"item_id": item["id"], "delta": item["arguments"]}
            yield {"type": "response.function_call_arguments.delta", **delta, **common}
        yield {"type": "response.output_item.done", "item": item, **common}
