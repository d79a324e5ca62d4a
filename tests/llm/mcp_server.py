"""A real MCP server: on stdio, or on HTTP at the listening socket whose descriptor is given."""

import os
import socket
import sys
from typing import Literal

import anyio
import uvicorn
from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent
from pydantic import BaseModel

server = MCPServer("shop", log_level="CRITICAL")


class Item(BaseModel):
    name: str
    count: int = 1


@server.tool()
def add(a: int, b: int = 10) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def order(items: list[Item], speed: Literal["slow", "fast"]) -> Item:
    return Item(name=f"{items[0].name} {speed}", count=sum(item.count for item in items))


@server.tool()
def search() -> CallToolResult:
    content = [TextContent(type="text", text="Ticket 7: the pump leaks.")]
    return CallToolResult(content=content, structured_content={"total": 1})


@server.tool()
def fail() -> str:
    raise RuntimeError("Out of stock.")


@server.tool()
async def hang() -> None:
    await anyio.sleep_forever()


@server.tool()
def crash() -> None:
    os._exit(1)


def guarded(app):
    async def check(scope, receive, send):
        if scope["type"] != "http" or (b"authorization", b"Bearer open-sesame") in scope["headers"]:
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        await send({"type": "http.response.body"})

    return check


if __name__ == "__main__":
    if sys.argv[1:]:
        config = uvicorn.Config(guarded(server.streamable_http_app()), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
