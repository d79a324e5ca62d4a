"""Interrupts a flow that does not yield, so that its cleanup runs, and names the line."""

import asyncio
import inspect
import os
import traceback
from types import FrameType
from typing import Any

from hellig.engine import limits
from hellig.engine.runs.flow_loop import FlowLoop
from hellig.state.runs import BlockedCall


class BlockedFlowError(BaseException):
    """Raised in the thread of a flow that has not awaited a step in time."""


def find_blocked_call(loop: FlowLoop, frame: FrameType | None) -> BlockedCall | None:
    """Return the line of the innermost coroutine at or above `frame`."""
    while frame and not frame.f_code.co_flags & inspect.CO_COROUTINE:
        frame = frame.f_back
    return frame and BlockedCall(frame.f_code.co_filename, frame.f_lineno, loop.sequence)


def create_tracer(loop: FlowLoop, call: BlockedCall) -> Any:
    """Return a trace function that raises `BlockedFlowError` instead of running `call`'s line."""

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        if frame.f_code.co_filename != call.path or loop.sequence > call.sequence:
            return None
        if event == "line" and (frame.f_lineno, loop.sequence) == (call.line, call.sequence):
            raise BlockedFlowError
        return trace

    return trace


def create_blocked_error(loop: FlowLoop, line: int) -> Exception:
    return loop.create_error(
        f"It ran for {limits.BLOCKED_FLOW_SECONDS:g} s without awaiting a step. Move slow "
        "work into a @bot.tool function, and wait with asyncio.sleep.",
        f"{os.path.basename(loop.flow.path)}:{line}",
    )


def explain_error(loop: FlowLoop, error: BaseException) -> BaseException:
    """Replace a `BlockedFlowError` or a `CancelledError` with an error that names the line."""
    if not isinstance(error, BlockedFlowError | asyncio.CancelledError):
        return error
    frames, line = traceback.walk_tb(error.__traceback__), loop.flow.line
    for frame, frame_line in frames:
        line = frame_line if frame.f_code.co_filename == loop.flow.path else line
    if isinstance(error, BlockedFlowError):
        explained = create_blocked_error(loop, line)
    else:
        explained = loop.create_error(
            "It awaited a cancelled task, which raised CancelledError. Catch that exception.",
            f"{os.path.basename(loop.flow.path)}:{line}",
        )
    explained.__cause__ = error
    return explained
