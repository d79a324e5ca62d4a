from hellig import Program, Runtime
from hellig.syntax import parse_program


class ScriptedIO:
    """The smallest IO: two methods, with its answers given up front."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.said = []
        self.asked = []

    def say(self, text):
        self.said.append(text)

    def ask(self, prompt):
        self.asked.append(prompt)
        return self.answers.pop(0)


def run(steps, *answers, runtime=None, **scope):
    """Run instructions, or source in the line syntax, and return the runtime."""
    runtime = runtime or Runtime()
    runtime.io = ScriptedIO(*answers)
    runtime.scope.update(scope)
    runtime.run(Program("", parse_program(steps) if isinstance(steps, str) else steps))
    return runtime
