"""What OpenAI's API refuses in a request. Each function returns its complaints."""

import re

STRICT_KEYWORDS = {"type", "properties", "required", "additionalProperties", "items", "enum"}
STRICT_KEYWORDS |= {"anyOf", "$ref", "$defs", "description", "title"}


def request_faults(body):
    faults = list(_message_faults(body["messages"]))
    if "stream_options" in body and not body.get("stream"):
        faults.append("stream_options is only allowed when stream is true")
    if body.get("tools") == []:
        faults.append("tools must not be empty")
    faults += tool_faults([tool["function"] for tool in body.get("tools", ())])
    is_reasoning = body.get("reasoning_effort") != "none"
    if "tools" in body and body["model"].startswith(("gpt-5.6", "gpt-6")) and is_reasoning:
        faults.append("this model takes tools only without reasoning")
    if body["model"] == "gpt-6.3-astra" and not is_reasoning:
        faults.append("this model does not support reasoning_effort none")
    if "response_format" in body:
        faults += strict_faults(body["response_format"]["json_schema"]["schema"])
    return faults


def tool_faults(functions):
    names = [function["name"] for function in functions]
    faults = [f"bad tool name {n}" for n in names if not re.fullmatch(r"[\w-]{1,64}", n, re.ASCII)]
    if len(set(names)) < len(names):
        faults.append("two tools have one name")
    for function in functions:
        faults += _array_faults(function["parameters"])
    return faults


def _array_faults(node):
    if isinstance(node, dict):
        types = node.get("type")
        is_array = "array" in (types if isinstance(types, list) else [types])
        if is_array and not isinstance(node.get("items"), dict):
            yield "array schema missing items"
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _array_faults(child)


def _message_faults(messages):
    unanswered = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                yield "a tool message answers no call"
            unanswered = [id for id in unanswered if id != message["tool_call_id"]]
        elif unanswered:
            break
        else:
            unanswered = [call["id"] for call in message.get("tool_calls", ())]
    if unanswered:
        yield "a tool call has no result"


def strict_faults(schema):
    faults = [] if schema.get("type") == "object" else ["the root must be an object"]
    for node in (schema, *schema.get("$defs", {}).values()):
        faults += _node_faults(node, schema, 0 if node is schema else 2)
    return faults


def _node_faults(node, root, depth):
    yield from (f"{key} is not permitted" for key in node.keys() - STRICT_KEYWORDS)
    if not node.keys() & {"type", "anyOf", "$ref"}:
        yield "a schema has no type"
    if "$ref" in node and node["$ref"].removeprefix("#/$defs/") not in root.get("$defs", {}):
        yield "a reference leads nowhere"
    if node.get("enum") == [] or node.get("anyOf") == []:
        yield "an enum or anyOf is empty"
    if depth > 10:
        yield "more than 10 levels"
    if node.get("type") == "object":
        if node.get("additionalProperties") is not False:
            yield "additionalProperties must be false"
        if "properties" not in node or node.get("required") != list(node["properties"]):
            yield "every property must be required"
    if node.get("type") == "array" and "items" not in node:
        yield "an array has no items"
    objects = [option for option in node.get("anyOf", ()) if option.get("type") == "object"]
    firsts = [str(next(iter(option["properties"].items()), "")) for option in objects]
    if len(set(firsts)) < len(firsts):
        yield "objects in anyOf must start with distinct constants"
    for option in node.get("anyOf", ()):
        yield from _node_faults(option, root, depth)
    for child in [
        *node.get("properties", {}).values(),
        *([node["items"]] if "items" in node else []),
    ]:
        yield from _node_faults(child, root, depth + 1)
