"""A DBOS workflow for each conversation, on PostgreSQL, behind a bare Telegram polling loop."""

import asyncio
import os
from typing import Any

import aiohttp
import uvloop
from dbos import DBOS, SetWorkflowID

API = f"{os.environ['TELEGRAM_API_URL']}/bot{os.environ['TELEGRAM_BOT_TOKEN']}"
http: aiohttp.ClientSession


async def call(method: str, **parameters: object) -> Any:
    async with http.post(f"{API}/{method}", json=parameters, raise_for_status=True) as response:
        return (await response.json())["result"]


@DBOS.step()
async def say(chat: int, text: str) -> None:
    await call("sendMessage", chat_id=chat, text=text)


@DBOS.workflow()
async def converse(chat: int) -> None:
    answers = []
    for question in ("Name?", "City?", "Colour?"):
        await say(chat, question)
        answers.append(await DBOS.recv_async(timeout_seconds=86400))
    await say(chat, "Done: " + ", ".join(answers))


async def take(message: dict[str, Any]) -> None:
    chat = message["chat"]["id"]
    if message["text"] == "hi":
        with SetWorkflowID(str(chat)):
            await DBOS.start_workflow_async(converse, chat)
    else:
        key = f"{chat}:{message['message_id']}"
        await DBOS.send_async(str(chat), message["text"], idempotency_key=key)


async def main() -> None:
    global http
    DBOS(config={"name": "peer", "system_database_url": os.environ["DATABASE_URL"]})
    DBOS.launch()
    async with aiohttp.ClientSession() as http:
        offset = 0
        while True:
            if updates := await call("getUpdates", offset=offset, timeout=30):
                await asyncio.gather(*(take(update["message"]) for update in updates))
                offset = updates[-1]["update_id"] + 1


uvloop.run(main())
