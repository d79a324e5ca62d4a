"""What a plan may use, and the strict JSON Schema that allows nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hellig.flows import Flow
from hellig.llm.replies import Json
from hellig.llm.schemas import ToolSpec, any_of, create_strict_object, get_strict_variants
from hellig.questions import TYPES

_TEXT: Json = {"type": "string"}
_NULL: Json = {"type": "null"}
_STEPS: Json = {"type": "array", "items": {"$ref": "#/$defs/step"}}
_VARIABLE = create_strict_object({"var": _TEXT})
_QUESTION = create_strict_object({"ask": _TEXT})


@dataclass
class PlanSchema:
    tools: Mapping[str, ToolSpec] = field(default_factory=dict)
    agents: Mapping[str, str] = field(default_factory=dict)  # Name: what it does.
    flows: Mapping[str, Flow] = field(default_factory=dict)

    def build_json_schema(self) -> Json:
        """Describe plans in the short form, where each step's first key is its op."""
        result = any_of([_TEXT, _NULL])
        steps = [
            {"say": _TEXT},
            {
                "ask": _TEXT,
                "choices": any_of([{"type": "array", "items": _TEXT}, _VARIABLE, _NULL]),
                "type": any_of([_one_of(*TYPES), _NULL]),
                "var": _TEXT,
            },
            *(
                {"tool": _one_of(name), "args": _arguments(spec), "var": result}
                for name, spec in self.tools.items()
            ),
            *({"call": _one_of(name), "prompt": _TEXT, "var": result} for name in self.agents),
            *({"flow": _one_of(n), "answers": _answers(flow)} for n, flow in self.flows.items()),
            {"set": _TEXT, "value": _TEXT},
            {"if": _TEXT, "equals": _TEXT, "then": _STEPS, "else": _STEPS},
        ]
        return create_strict_object({"steps": _STEPS}) | {
            "$defs": {"step": any_of(list(map(create_strict_object, steps)))}
        }


def _one_of(*values: str) -> Json:
    return {"type": "string", "enum": list(values)}


def _answers(flow: Flow) -> Json:
    return create_strict_object({key: any_of([_TEXT, _NULL]) for key in flow.keys})


def _arguments(spec: ToolSpec) -> Json:
    fields = {}
    for name, schema in spec.parameters["properties"].items():
        optional = name not in spec.parameters["required"]
        # What strict mode cannot express comes as JSON text, which the tool's conversion reads.
        forms = get_strict_variants(schema, optional) or [_TEXT, *[_NULL] * optional]
        fields[name] = any_of([*forms, _VARIABLE, *[_QUESTION] * (not optional)])
    if spec.parameters.get("additionalProperties"):
        fields["**"] = any_of([_TEXT, _NULL])
    return create_strict_object(fields)
