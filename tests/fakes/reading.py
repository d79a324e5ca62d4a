"""What a person sees of one post."""

from dataclasses import dataclass, field


@dataclass
class Reading:
    text: str = ""  # A real mention reads "@<the platform's id>".
    notified: list[str] = field(default_factory=list)  # Ids; "everyone" for mass and role pings.
    code_blocks: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)  # Targets of links that hide behind a label.
    languages: list[str] = field(default_factory=list)  # One for each code block.
    styled: list[tuple[str, str]] = field(default_factory=list)  # Such as ("bold", "word").


def units(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
