"""The noun phrases by which a notice names a value that cannot be stored or read."""

from hellig.locales import define_message, translate

ANSWERS = define_message("the answers")
ARGUMENTS = define_message("the arguments")
DEFAULT = define_message("the default")
PROGRAM = define_message("the program")
RESULT = define_message("the result of {name}")
SIGNAL_VALUE = define_message("the value of the signal {name}")
VALUE = define_message("the value {name}")
VARIABLE = define_message("the variable {name}")


def translate_subject(text: str) -> str:
    """Translate a `RESULT` or a `VARIABLE` that was formatted in English, for the log."""
    for subject in RESULT, VARIABLE:
        if text.startswith(prefix := subject.format(name="")):
            return translate(subject, name=text.removeprefix(prefix))
    return text
