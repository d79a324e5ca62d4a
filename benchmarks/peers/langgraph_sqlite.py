"""LangGraph's `interrupt`, one question a node, checkpointed in SQLite."""

import sys
from collections.abc import Awaitable, Callable
from typing import TypedDict

import uvloop
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from benchmarks.conversation import report_cpu


class Answers(TypedDict, total=False):
    name: str
    city: str
    colour: str


def asking(field: str) -> Callable[[Answers], Awaitable[dict[str, str]]]:
    async def ask(_: Answers) -> dict[str, str]:
        return {field: interrupt(f"{field.title()}?")}

    return ask


async def main(conversations: int) -> None:
    builder = StateGraph(Answers)
    builder.add_sequence([(f"ask_{field}", asking(field)) for field in ("name", "city", "colour")])
    builder.add_edge(START, "ask_name")
    async with AsyncSqliteSaver.from_conn_string("langgraph.db") as saver:
        graph = builder.compile(checkpointer=saver)

        async def exchange(person: int, text: str) -> str:
            config = {"configurable": {"thread_id": str(person)}}
            state = await graph.ainvoke({} if text == "hi" else Command(resume=text), config)
            if questions := state.get("__interrupt__"):
                return str(questions[0].value)
            return f"Done: {state['name']}, {state['city']}, {state['colour']}"

        await report_cpu(exchange, conversations)


uvloop.run(main(int(sys.argv[1])))
