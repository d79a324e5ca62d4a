"""The pytest plugin: the `hellig` fixture, and the conversation under any failure."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

# pytest reads every attribute of this module, which would resolve a lazy import of `Chat`.
from hellig import testing

_CHATS = pytest.StashKey[list["testing.Chat"]]()


@pytest.fixture
def hellig(request: pytest.FixtureRequest) -> Iterator[Callable[..., Any]]:
    """`hellig(bot)` serves a Bot until the test ends, and returns its `hellig.testing.Chat`."""
    chats = request.node.stash[_CHATS] = list[testing.Chat]()
    with contextlib.ExitStack() as stack:

        def serve(bot: Any, **options: Any) -> testing.Chat:
            chats.append(stack.enter_context(testing.Chat(bot, **options)))
            return chats[-1]

        yield serve


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        for chat in item.stash.get(_CHATS, []):
            chat.explain(error)
        raise
