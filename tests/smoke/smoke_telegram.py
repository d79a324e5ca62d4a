"""A conversation with a click, against telegram-test-api."""

from tests.smoke.conftest import stand_in, wait_for_post

TOKEN = "666:smoke-token"
ADA = {"id": 7, "first_name": "Ada", "is_bot": False}
DM = {"id": 7, "type": "private", "first_name": "Ada"}


async def test_a_conversation_in_a_dm(serve):
    async with (
        stand_in("telegram") as (url, http),
        serve({"TELEGRAM_BOT_TOKEN": TOKEN, "TELEGRAM_API_URL": url}),
    ):

        async def call(route, **body):
            async with http.post(f"{url}/{route}", json=body) as response:
                return (await response.json())["result"]

        async def ada(route, **body):
            await call(route, botToken=TOKEN, date=1, **{"from": ADA}, **body)

        async def posts():
            history = await call("getUpdatesHistory", token=TOKEN)
            sent = (update for update in history if "chat_id" in update.get("message", ()))
            return [update["message"] | {"message_id": update["messageId"]} for update in sent]

        await ada("sendMessage", chat=DM, text="intro")
        await wait_for_post(posts, "Name?")
        await ada("sendMessage", chat=DM, text="Ada")
        question = await wait_for_post(posts, "City?")
        keys = [key for row in question["reply_markup"]["inline_keyboard"] for key in row]
        assert [key["text"] for key in keys] == ["Lund", "Oslo"]
        message = {"message_id": question["message_id"], "chat": DM}
        await ada("sendCallback", message=message, data=keys[1]["callback_data"])
        await wait_for_post(posts, "Ada lives in Oslo.")
        assert len(await posts()) == 3
