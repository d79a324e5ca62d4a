"""The part of a thread's history that a model is shown."""

from collections.abc import Iterable, Sequence

from hellig.secrets import conceal

type Entry = dict[str, str]

HISTORY_CHARACTERS = 8000
NO_TEXT = "(no text)"  # For a file sent alone, since some servers refuse an empty message.


def trim_history(history: Sequence[Entry]) -> list[Entry]:
    """Return the newest entries that fit, oldest first."""
    kept: list[Entry] = []
    budget = HISTORY_CHARACTERS
    for entry in reversed(history):
        content = str(entry["content"])[: HISTORY_CHARACTERS // 2]
        if (budget := budget - len(content) - 20) < 0:
            break
        if content.strip():
            role = "assistant" if entry["role"] == "assistant" else "user"
            kept.append({"role": role, "content": conceal(content)})
    return kept[::-1]


def shrink_history(history: Sequence[Entry]) -> list[Entry]:
    """Return the history to retry with after a context overflow.

    A trailing user entry is dropped last, since it may be the message that the request quotes.
    """
    return [history[-1]] if len(history) > 1 and history[-1]["role"] == "user" else []


def remove_request(history: Sequence[Entry], prompt: str) -> list[Entry]:
    """Return `history` without the trailing user entry that equals `prompt`, if it has one."""
    request = trim_history([{"role": "user", "content": prompt}])
    for index in reversed(range(len(history))):
        if history[index]["role"] == "assistant":
            break
        if trim_history([history[index]]) == request:
            return [*history[:index], *history[index + 1 :]]
    return list(history)


def merge_adjacent_roles(messages: Iterable[Entry]) -> list[Entry]:
    """Join neighbours of one role, since many chat templates refuse two in a row."""
    joined: list[Entry] = []
    for message in messages:
        if joined and joined[-1]["role"] == message["role"]:
            joined[-1]["content"] += f"\n\n{message['content']}"
        else:
            joined.append(dict(message))
    return joined
