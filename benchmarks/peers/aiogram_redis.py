"""aiogram's finite state machine, stored in Redis."""

import os

import uvloop
from aiogram import Bot, Dispatcher, F, Router
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.fsm.context import FSMContext
from aiogram.fsm.state import State, StatesGroup
from aiogram.fsm.storage.redis import RedisStorage
from aiogram.types import Message

router = Router()


class Form(StatesGroup):
    name = State()
    city = State()
    colour = State()


@router.message(Form.name)
async def take_name(message: Message, state: FSMContext) -> None:
    await state.update_data(name=message.text)
    await state.set_state(Form.city)
    await message.answer("City?")


@router.message(Form.city)
async def take_city(message: Message, state: FSMContext) -> None:
    await state.update_data(city=message.text)
    await state.set_state(Form.colour)
    await message.answer("Colour?")


@router.message(Form.colour)
async def take_colour(message: Message, state: FSMContext) -> None:
    answers = await state.get_data()
    await state.clear()
    await message.answer(f"Done: {answers['name']}, {answers['city']}, {message.text}")


@router.message(F.text == "hi")
async def greet(message: Message, state: FSMContext) -> None:
    await state.set_state(Form.name)
    await message.answer("Name?")


async def main() -> None:
    session = AiohttpSession(api=TelegramAPIServer.from_base(os.environ["TELEGRAM_API_URL"]))
    dispatcher = Dispatcher(storage=RedisStorage.from_url(os.environ["REDIS_URL"]))
    dispatcher.include_router(router)
    await dispatcher.start_polling(Bot(os.environ["TELEGRAM_BOT_TOKEN"], session=session))


uvloop.run(main())
