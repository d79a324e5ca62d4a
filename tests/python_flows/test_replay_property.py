"""Restarts, crashes and evictions change nothing that people or tools see."""

import asyncio
import random

import pytest

from hellig import Bot
from hellig.testing import Chat

PEOPLE = ("ann", "bob", "cat")


def generate_tree(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(
            [("ask", rng.choice(PEOPLE)), ("tool",), ("sleep", rng.randint(1, 90)), ("say",)]
        )
    kind = rng.choice(["sequence", "gather", "group", "race", "timeout", "finally"])
    return (
        kind,
        [generate_tree(rng, depth - 1) for _ in range(rng.randint(2, 3))],
        rng.randint(1, 200),
    )


def create_bot(tree, calls):
    bot = Bot()

    @bot.tool
    async def work(text: str) -> int:
        calls.append(text)
        return len(text)

    @bot.flow
    async def evict(ctx):
        await ctx.wait_for_signal("never")

    @bot.flow
    async def generated(ctx):
        seen = []  # Shared by all tasks, so that any change of order shows in later steps.

        async def run(node, path):
            children = (
                [run(child, f"{path}.{i}") for i, child in enumerate(node[1])] if node[2:] else []
            )
            try:
                match node[0]:
                    case "ask":
                        chat = ctx.open_chat(f"slack:{node[1]}")
                        seen.append(
                            await chat.ask(
                                f"{path} {seen}", choices=["a", "b"], timeout=500, default="-"
                            )
                        )
                    case "tool":
                        await work(f"{path} {seen}")
                    case "sleep":
                        await asyncio.sleep(node[1] + len(path) / 100)
                        seen.append(path)
                    case "say":
                        await ctx.say(f"{path} {seen}")
                    case "sequence":
                        for child in children:
                            await child
                    case "gather":
                        await asyncio.gather(*children)
                    case "group":
                        async with asyncio.TaskGroup() as group:
                            for child in children:
                                group.create_task(child)
                    case "race":
                        tasks = map(asyncio.create_task, children)
                        for task in (
                            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                        )[1]:
                            task.cancel()
                    case "timeout":
                        try:
                            await asyncio.wait_for(asyncio.gather(*children), node[2])
                        except TimeoutError:
                            seen.append("late")
                    case "finally":
                        try:
                            await asyncio.gather(*children[1:])
                        finally:
                            await children[0]
            finally:
                for child in children:
                    if child.cr_frame and not child.cr_suspended and node[0] == "sequence":
                        child.close()

        await run(tree, "r")
        await ctx.say(f"End {seen}")

    return bot


def play(seed, is_disturbed):
    rng, disturbances, calls = random.Random(seed), random.Random(-seed), []
    with Chat(create_bot(generate_tree(rng, 3), calls)) as chat:
        people = {f"slack:{name}": chat.person(name) for name in PEOPLE}
        chat.start("generated")
        for _ in range(60):
            if "End [" in str(chat):
                break
            if is_disturbed:
                disturbances.choice(
                    [chat.restart, chat.crash, lambda: chat.start("evict", chat="other")]
                )()
            closed = {line.edits for line in chat.transcript}
            questions = [line for line in chat.transcript if line.buttons and line.id not in closed]
            if questions and rng.random() < 0.7:
                question = rng.choice(sorted(questions, key=lambda line: line.text))
                people[question.chat].clicks(rng.choice("ab"), on=question)
            else:
                chat.advance(seconds=rng.randint(10, 120))
        posts = sorted(
            (line.chat, line.at, line.text) for line in chat.transcript if line.sender == "bot"
        )
    assert any(text.startswith("End [") for *_, text in posts), posts
    return posts, sorted(calls)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("seed", range(1, 21))
def test_a_disturbed_run_matches_an_undisturbed_one(seed, few_cached_runs):
    assert play(seed, is_disturbed=True) == play(seed, is_disturbed=False)
