"""Cases with long text: split whole for every platform, said by a bot, and streamed."""

import asyncio
import random
import re
from collections.abc import AsyncIterator, Callable
from functools import partial

import hellig_discord.render
import hellig_slack.render
import hellig_telegram.render
from benchmarks.bots.wire import Compiling, Wire, served, with_flow
from benchmarks.conversation import check
from benchmarks.wide.meter import Case, Meter
from hellig import Agent, Bot, Instruction, Runtime
from hellig.chat import Address, Limits, Post, markdown

_PLATFORMS = (hellig_slack.render, hellig_discord.render, hellig_telegram.render)
_WORDS = ("the", "rollout", "of", "release", "stalled", "while", "a", "naïve", "cache", "refilled")
_EMOJI = ("🚀", "👩🏽‍💻", "👨‍👩‍👧‍👦", "🇸🇪", "❤️", "✅", "🎉 ")
_MARK = re.compile(r"mark\d+")


def _prose(dice: random.Random) -> str:
    def words(count: int) -> str:
        return " ".join(dice.choices(_WORDS, k=count))

    link = f"[{words(2)}](https://example.com/{dice.randrange(999)})"
    return f"{words(30)}. **{words(2)}**, `{words(1)}` and {link}: {words(20)}.\n\n- {words(6)}\n\n"


def _code(dice: random.Random) -> str:
    return f"if a_{dice.randrange(99)}[i] < b * 2 and not {dice.choice(_WORDS)}(**kw):  # <&>\n"


def _table_row(dice: random.Random) -> str:
    return f"| {dice.choice(_WORDS)} | **{dice.randrange(10**6)}** |\n"


def _emoji(dice: random.Random) -> str:
    return "".join(dice.choices(_EMOJI, k=30)) + "\n"


_KINDS: dict[str, tuple[str, Callable[[random.Random], str]]] = {
    "prose": ("# Report\n\n", _prose),
    "code": ("```python\n", _code),
    "table": ("| Row | Word | Count |\n|---|---|--:|\n", _table_row),
    "emoji": ("", _emoji),
}


def _sample(kind: str, kilobytes: int) -> str:
    """Number each piece, so that any that is lost or repeated is noticed."""
    (head, piece), dice = _KINDS[kind], random.Random(kilobytes)
    pieces, size = [head], 0
    while size < kilobytes * 1000:
        pieces.append(f"{'| ' * (kind == 'table')}mark{len(pieces)} {piece(dice)}")
        size += len(pieces[-1].encode())
    return "".join(pieces[:-1]) + "```" * (kind == "code")


def _check_marks(posts: list[Post], text: str) -> None:
    file = posts[-1].file
    shown = file.read().decode() if file else "\n".join(markdown.plain(p.body) for p in posts)
    check(_MARK.findall(shown), _MARK.findall(text))


async def split(kind: str, meter: Meter, size: int) -> None:
    text, splits = _sample(kind, size), []
    with meter.timing():
        for platform in _PLATFORMS:
            splits.append(markdown.split(markdown.parse(text), platform.CAPACITY))
            for chunk in splits[-1]:
                platform.render(chunk)
    for chunks in splits:
        _check_marks([Post(key="", body=chunk) for chunk in chunks], text)


class _Screen(Wire):
    limits = Limits(capacity=hellig_slack.render.CAPACITY, draft_interval=0.1)
    previews = 0

    async def draft(self, to: Address, post: Post) -> str:
        self.previews += 1
        return "preview"


async def _show(bot: Bot, meter: Meter, text: str) -> _Screen:
    async with served(bot, screen := _Screen()) as engine:
        async with meter.watching(engine):
            first = await screen.write(0, "go")
        _check_marks([first, *screen.unexpected], text)
        screen.unexpected.clear()
    return screen


async def say(kind: str, meter: Meter, size: int) -> None:
    text = _sample(kind, size)
    await _show(Bot(compiler=Compiling(Instruction.say(text))), meter, text)


async def stream(meter: Meter, size: int) -> None:
    text = _sample("prose", size)

    async def write(prompt: str) -> AsyncIterator[str]:
        yield text[:20]
        await asyncio.sleep(0.5)  # Longer than the wait before the first preview.
        for start in range(20, len(text), 5):
            yield text[start : start + 5]
            if start % 50 == 0:
                await asyncio.sleep(0.001)

    runtime = Runtime().register_agent(Agent("writer", runtime=write))
    bot = with_flow('call writer "Report" -> report', 'say "{report}"', runtime=runtime)
    check((await _show(bot, meter, text)).previews > 0, True)


# Ten times each size is just under a limit: on parsed Markdown, and on one post.
CASES = [
    *(Case(f"split-{kind}", 20, "kB", partial(split, kind)) for kind in _KINDS),
    *(Case(f"say-{kind}", 99, "kB", partial(say, kind)) for kind in _KINDS),
    Case("stream", 10, "kB in tokens", stream),
]
