"""Finds braces that look like a placeholder but that the runtime would output as typed."""

import re
from collections.abc import Container, Iterator

from hellig.flows.check_steps import Faults
from hellig.flows.walk import iterate_templates
from hellig.instructions import Instruction
from hellig.syntax.errors import excerpt
from hellig.syntax.scanner import NAME

_BRACES = re.compile(r"\{([^{}\n]{1,200}+)(\})?")
_NAME = re.compile(NAME)
_DOUBLED = re.compile(rf"\{{\{{ *+({NAME}) *+\}}\}}")
_ACCESS = re.compile(rf" *({NAME})(?:\.\w++|\[[^\]]++\])++(?:\(.*\))?(?: *[|!:].*)? *")
# A format specification, conversion, filter, operator or call.
_EXPRESSION = re.compile(
    rf" *(?:{NAME}\()?({NAME})"
    r"(?::[^\s\"'][^\"';]*|![rsa]|=| *\| *\w.*| [-+*/] .+| ?[+*/] ?\w+|\)) *"
)
_UNCLOSED = re.compile(rf"({NAME})(?![\w:(])")
_CODE_SPAN = re.compile(r"```.*?```|`[^`]*`", re.DOTALL)
_USE_A_TOOL = "A placeholder is a name alone. Have a tool return the value, and bind it with ->."


def check_placeholders(step: Instruction, variables: Container[str], has_inputs: bool) -> Faults:
    """If `has_inputs`, names other than `variables` may be bound when the program starts."""
    for template in iterate_templates(step):
        for text, suggestion in dict(_find_malformed(template, variables, has_inputs)).items():
            yield f"{excerpt(text)} is not a valid placeholder.", suggestion


def _find_malformed(
    template: str, variables: Container[str], has_inputs: bool
) -> Iterator[tuple[str, str]]:
    for match in _DOUBLED.finditer(template):
        if match[1] in variables:
            yield match[0], f"Write {{{match[1]}}}."
    prose = _CODE_SPAN.sub("", template)
    prose_braces = {match[0] for match in _BRACES.finditer(prose)} if has_inputs else ()
    has_unclosed_brace = template.count("{") > template.count("}")
    depth = offset = 0
    for match in _BRACES.finditer(template):
        text, content, is_closed = match[0], match[1], bool(match[2])
        depth += template.count("{", offset, match.start())
        depth -= template.count("}", offset, match.start())
        offset = match.start()
        if not is_closed:
            name = _UNCLOSED.match(content)
            if name and name[1] in variables and has_unclosed_brace:
                yield "{" + name[1], f"Write {{{name[1]}}}."
        elif access := _ACCESS.fullmatch(content):
            if access[1] in variables or text in prose_braces:
                yield text, _USE_A_TOOL
        elif expression := _EXPRESSION.fullmatch(content):
            if expression[1] in variables:
                yield text, _USE_A_TOOL
        elif depth <= 0 and not _NAME.fullmatch(content):  # Nested braces are GraphQL or code.
            corrected = re.sub("[- ]", "_", content.strip(" $"))
            if corrected in variables:
                yield text, f"Write {{{corrected}}}."
