"""What differs between the kinds of Markdown that platforms read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from re import Pattern


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Dialect:
    commonmark: bool = True
    """Otherwise it is of Discord's family: no entities or rules, three levels of heading, one
    level of quote, and nothing is read inside a bare address."""
    special: str = r"<(?=\S)|&(?=#?\w+;)"
    """A pattern for the single characters to escape, besides those of emphasis, code and links."""
    escapes: Mapping[str, str] = field(default_factory=dict)
    """For the characters that a backslash does not protect."""
    line_break: str = "\n"
    mention: str = ""
    """A format for the person's id. Without one, mentions show as names."""
    unsafe_span: Pattern[str] | None = None
    """Inline code that holds this is written as escaped text, which does show it exactly."""
    unsafe_fence: Pattern[str] | None = None
    """The same for a code block."""
    label: Pattern[str] | None = None
    """If labels cannot hold escapes: those that need none. Other links show their address."""
