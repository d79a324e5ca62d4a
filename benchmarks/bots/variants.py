"""The three questions through each interface, for `benchmarks.bots.alone`."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from benchmarks.bots.app import bot as flow_file_bot
from benchmarks.bots.wire import Compiling, Wire
from hellig import Bot, Context
from hellig.chat import Address, Click, Post, Rate
from hellig.chat.markdown import plain
from hellig.flows import load_flows


def create_python_bot() -> Bot:
    bot = Bot()

    @bot.flow
    async def hi(ctx: Context) -> None:
        name, city = await ctx.ask("Name?"), await ctx.ask("City?")
        await ctx.say(f"Done: {name}, {city}, {await ctx.ask('Colour?')}")

    return bot


def _create_compiler_bot() -> Bot:
    flow = load_flows(Path(__file__).with_name("hi.flow"))["hi"]
    return Bot(compiler=Compiling(*flow.instructions))


class ChannelWire(Wire):
    def address(self, person: int) -> Address:
        return Address("channel", thread=f"thread{person}")


class _ClickingWire(Wire):
    """Answers by the first button, which each question's post has."""

    def __init__(self) -> None:
        super().__init__()
        self._questions: dict[int, Post] = {}

    async def exchange(self, person: int, text: str) -> str:
        if question := self._questions.pop(person, None):
            reply, chat = self.next_post(person), self.address(person).chat
            token = question.buttons[0].token
            await self.inbox.click(Click(chat=chat, sender=self.sender(person), token=token))
            post = await reply
        else:
            post = await self.write(person, f"{text} n={person}")
        if post.buttons:
            self._questions[person] = post
        return plain(post.body)


def _create_clicking_bot() -> Bot:
    bot = Bot()

    @bot.flow
    async def hi(ctx: Context, n: str) -> None:
        choices = {"Name?": f"Ada{n}", "City?": f"Lund{n}", "Colour?": f"teal{n}"}
        answers = [await ctx.ask(text, choices=[label, "Other"]) for text, label in choices.items()]
        await ctx.say(f"Done: {', '.join(answers)}")

    return bot


class _PacedWire(Wire):
    """Its rates are counted and stored like a platform's, but are too high to cause a wait."""

    limits = dataclasses.replace(
        Wire.limits, rates=(Rate("chat", 1, burst=10), Rate("platform", 1e-6, burst=1000))
    )


_DEFAULTS = {"HELLIG_PACING": "on", "HELLIG_ALLOW": "telegram:server,telegram:1,telegram:2"}

VARIANTS: dict[str, Callable[[], tuple[Bot, Wire, dict[str, str]]]] = {
    "file": lambda: (flow_file_bot, Wire(), {}),
    "compiler": lambda: (_create_compiler_bot(), Wire(), {}),
    "python": lambda: (create_python_bot(), Wire(), {}),
    "channel": lambda: (flow_file_bot, ChannelWire(), {}),
    "clicks": lambda: (_create_clicking_bot(), _ClickingWire(), {}),
    "paced": lambda: (flow_file_bot, _PacedWire(), _DEFAULTS),
}
