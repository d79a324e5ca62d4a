"""The bot that the process tests serve. It reports to them in files in its working directory."""

import json
import os
import signal
import time
from pathlib import Path

from hellig import Bot, Instruction, Runtime, StubCompiler


def note(name):
    with open("starts.log", "a") as starts:
        starts.write(f"{name}\n")
    return f"{name} ran"


def block(name):
    """Block a thread until the test releases it."""
    result = note(name)
    while not Path(f"{name}.go").exists():
        time.sleep(0.02)
    return result


def crash(name):
    note(name)
    os.kill(os.getpid(), signal.SIGKILL)


class Shop(Runtime):
    def _op_confirm(self, prompt: str, var: str) -> None:
        while (answer := self.io.ask(prompt)) not in ("yes", "no"):
            self.io.say("Please answer yes or no.")
        self.scope[var] = answer == "yes"


class Compiler(StubCompiler):
    def compile(self, source, context=None):
        if source != "confirm":
            return super().compile(source, context)
        program = super().compile('say "Confirmed: {sure}"', context)
        confirm = Instruction("confirm", {"prompt": "Sure?", "var": "sure"})
        program.instructions.insert(0, confirm)
        return program


runtime = (
    Shop()
    .register_tool("note", note)
    .register_tool("block", block)
    .register_tool("block_safely", block, retry_safe=True)
    .register_tool("crash", crash, retry_safe=True)
)
flows = Path(__file__).with_name("app.flow")
bot = Bot(runtime, Compiler(), flows, roles=json.loads(os.environ["ROLES"]))
