"""Fails when discord.py changes a member that `hellig_discord.sdk_socket` relies on."""

import asyncio
import logging
import subprocess
import sys

import aiohttp
import pytest

from hellig_discord.sdk_socket import RESUMABLE_CLOSE_CODE, GatewaySocket, SocketClosed


async def test_the_sdk_sends_heartbeats_and_honours_the_timeout(discord, caplog):
    caplog.set_level(logging.DEBUG, "discord.gateway")
    discord.gateway.heartbeat_ms, events = 20, []
    async with aiohttp.ClientSession() as session, asyncio.timeout(10):
        url = discord.env["DISCORD_GATEWAY_URL"]
        socket = await GatewaySocket.connect(session, url, lambda *event: events.append(event))
        try:
            await socket.receive_frame()
            await socket.send_identify(discord.token, (0, 1), with_content=True)
            for _ in range(5):  # Two events, then only heartbeat acknowledgements.
                await socket.receive_frame()
            discord.go_silent()
            with pytest.raises(SocketClosed):
                while True:
                    await socket.receive_frame()
        finally:
            await socket.close(RESUMABLE_CLOSE_CODE)
    assert [(name, sequence) for name, _, sequence in events] == [("READY", 1), ("GUILD_CREATE", 2)]
    assert "Acme" not in caplog.text


def test_importing_the_adapter_leaves_the_sdk_unchanged():
    code = (
        "import logging, discord, hellig_discord\n"
        "assert logging.getLogger('discord.gateway').filters == []\n"
        "assert discord.VoiceClient.warn_nacl == (not discord.voice_client.has_nacl)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
