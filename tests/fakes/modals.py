"""An open modal as a person sees it, on any loopback platform."""

from dataclasses import dataclass, field


@dataclass
class Control:
    id: str
    kind: str  # The platform's own name for it.
    is_required: bool
    value: object  # A text, a label, a list of labels, or a list of (name, MIME type, bytes).
    options: dict[str, str] = field(default_factory=dict)  # Values by label.
    hint: str = ""


@dataclass(eq=False)
class Modal:
    person: str
    title: str
    controls: dict[str, Control]  # By label.
    raw: dict
    origin: object = None  # Where its button was, if the submission repeats that.
    errors: dict[str, str] = field(default_factory=dict)  # By label.
    is_open: bool = True

    def enter_values(self, values):
        """Fill in controls by label, and refuse what the platform's client refuses to submit."""
        for label, value in values.items():
            self.controls[label].value = value
        blank = [label for label, c in self.controls.items() if c.is_required and not c.value]
        assert not blank, f"the client does not submit without {blank}"


def to_list(value):
    return value if isinstance(value, list) else [value] if value else []
