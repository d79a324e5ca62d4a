"""Send text down each platform's path, and read it as that platform would show it."""

from collections.abc import Callable
from dataclasses import dataclass

from hellig.chat.markdown import Capacity, mentions, parse, split
from hellig.text import literal, mention, render
from hellig_discord import render as discord
from hellig_slack import render as slack
from hellig_telegram import render as telegram
from tests.fakes import discord_text, slack_text, telegram_text


@dataclass
class Screen:
    platform: str
    capacity: Capacity
    payload: Callable
    read: Callable

    def chunks(self, document, length=None):
        capacity = Capacity(length or self.capacity.length, self.capacity.measure)
        return [self.read(self.payload(chunk)) for chunk in split(document, capacity)]

    def posts(self, text, length=None):
        return self.chunks(parse(text), length)

    def post(self, text):
        [only] = self.posts(text)
        return only

    def mention(self, name="Ada"):
        return mention(f"{self.platform}:42", name)


def typed(template, **values):
    return render(template, {name: literal(value) for name, value in values.items()})


def discord_payload(document):
    users = [person.removeprefix("discord:") for person in mentions(document)]
    return {"content": discord.render(document), "allowed_mentions": {"users": users}}


def slack_payload_with_buttons(document):
    payload = slack.render(document, blocks=True)
    return {**payload, "blocks": [*payload["blocks"], {"type": "actions"}]}


def telegram_payload(document):
    text, entities = telegram.render(document)
    return {"text": text, "entities": entities}


SCREENS = {
    "slack": Screen("slack", slack.CAPACITY, slack.render, slack_text.read),
    "slack-buttons": Screen("slack", slack.CAPACITY, slack_payload_with_buttons, slack_text.read),
    "discord": Screen("discord", discord.CAPACITY, discord_payload, discord_text.read),
    "telegram": Screen("telegram", telegram.CAPACITY, telegram_payload, telegram_text.read),
}
