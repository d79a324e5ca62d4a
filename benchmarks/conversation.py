"""The work that every bot is given. Peers import this too, so it needs nothing installed."""

import asyncio
import itertools
import json
import time
from collections.abc import Awaitable, Callable, Iterable

MESSAGES = 4  # In one conversation.
TURN_SIZE = 400  # Conversations, when processes take turns.


class WrongReply(Exception):
    """A bot answered wrongly, or not at all, so its timing means nothing."""


def three_questions(person: int) -> list[tuple[str, str]]:
    """Return what a person writes, each with the reply that it must get."""
    name, city, colour = f"Ada{person}", f"Lund{person}", f"teal{person}"
    return [
        ("hi", "Name?"),
        (name, "City?"),
        (city, "Colour?"),
        (colour, f"Done: {name}, {city}, {colour}"),
    ]


def check(got: object, expected: object) -> None:
    if got != expected:
        raise WrongReply(f"Expected {expected!r:.200}, but got {got!r:.200}.")


async def at_a_time[T](
    width: int, work: Callable[[T], Awaitable[object]], items: Iterable[T]
) -> None:
    queue = iter(items)

    async def take_turns() -> None:
        for item in queue:
            await work(item)

    async with asyncio.TaskGroup() as group:
        for _ in range(width):
            group.create_task(take_turns())


async def report_cpu(
    exchange: Callable[[int, str], Awaitable[str]],
    conversations: int,
    warmed_up: Callable[[], object] = lambda: None,
    wait_for_turn: Callable[[], Awaitable[object]] | None = None,
) -> None:
    """Hold conversations with an engine in this process, and print its CPU per message."""

    async def converse(person: int) -> None:
        for text, expected in three_questions(person):
            check(await exchange(person, text), expected)

    width = 200
    await at_a_time(width, converse, range(width))
    warmed_up()
    before = time.process_time()
    people = range(width, width + conversations)
    turn_size = TURN_SIZE if wait_for_turn else conversations
    for turn in itertools.batched(people, turn_size, strict=False):
        if wait_for_turn:
            await wait_for_turn()
        await at_a_time(width, converse, turn)
    spent = time.process_time() - before
    print(json.dumps({"cpu_ms": spent * 1000 / (conversations * MESSAGES)}))


async def measure_flow_cpu(
    run_flow: Callable[[int], Awaitable[int]],
    flow_count: int,
    get_cpu_seconds: Callable[[], float] = time.process_time,
    warmed_up: Callable[[], object] = lambda: None,
) -> float:
    """Return the milliseconds of CPU for a flow that adds 1 in each of three steps."""

    async def run_and_check(number: int) -> None:
        check(await run_flow(number), number + 3)

    width = 100
    await at_a_time(width, run_and_check, range(width))
    warmed_up()
    before = get_cpu_seconds()
    await at_a_time(width, run_and_check, range(width, width + flow_count))
    return (get_cpu_seconds() - before) * 1000 / flow_count


async def report_flow_cpu(
    run_flow: Callable[[int], Awaitable[int]],
    flow_count: int,
    warmed_up: Callable[[], object] = lambda: None,
) -> None:
    print(json.dumps({"cpu_ms": await measure_flow_cpu(run_flow, flow_count, warmed_up=warmed_up)}))
