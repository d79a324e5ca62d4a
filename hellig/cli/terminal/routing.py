"""Chooses the chat and the thread that a typed line goes to."""

from dataclasses import dataclass

from hellig.chat import Address
from hellig.cli.terminal.people import PLATFORM
from hellig.cli.terminal.view import MAIN_CHAT, ChatView
from hellig.engine.service.operations import OpenWait, Operations
from hellig.state.threads import Thread, Wait, get_chat_id


@dataclass(frozen=True, slots=True)
class OpenThread:
    """A thread that an open run started in or has opened."""

    chat: str
    thread: Thread
    waits: list[OpenWait]  # The questions that can be answered there.

    @property
    def takes_messages(self) -> bool:
        return bool(self.waits) or self.thread.is_listening

    def list_questions(self, person: str) -> list[Wait]:
        return [item.wait for item in self.waits if not item.awaited or person in item.awaited]


@dataclass(frozen=True, slots=True)
class Destination:
    platform: str
    sender: str
    address: Address
    questions: list[Wait]  # Those that the sender may answer there, oldest first.

    @property
    def expects_file(self) -> bool:
        return any(question.type == "file" for question in self.questions)

    def find_question_id(self, text: str) -> str:
        """Return the post id of the latest question that has `text` as a choice or an index."""
        text = text.strip().casefold()
        for question in reversed(self.questions):
            if question.choices and (text.isdigit() or text in map(str.casefold, question.choices)):
                return question.post_id
        return ""


async def read_open_threads(operations: Operations) -> list[OpenThread]:
    """Return them in the order in which their runs started."""
    runs = await operations.list_runs(failed_count=0)
    threads = []
    for key in dict.fromkeys(
        key for run in runs for key in (run.thread_key, *run.threads.values())
    ):
        thread, waits = await operations.get_thread(key)
        if thread:
            waits = [item for item in waits if item.wait.is_shown and not item.wait.is_remote]
            threads.append(OpenThread(get_chat_id(key), thread, waits))
    return threads


def choose_destination(
    threads: list[OpenThread], view: ChatView, speaker: str, chat: str, is_command: bool
) -> Destination:
    """Route a line by `speaker` to `chat`, or if that is empty to where they are expected."""
    if not chat:
        is_asked_in_dm = any(item.waits for item in threads if item.chat == speaker)
        uses_main_chat = speaker.startswith(f"{PLATFORM}:") and (is_command or not is_asked_in_dm)
        chat = MAIN_CHAT if uses_main_chat else speaker
    platform, _, bare_chat = chat.partition(":")
    sender = f"{platform}:{speaker.partition(':')[2]}"
    address = view.addresses.get(chat, Address(bare_chat))
    if chat == speaker:
        address = Address(bare_chat, direct=True)
    threads = [item for item in threads if item.chat == chat]
    current = next((item for item in threads if item.thread.address == address), None)
    asking = [item for item in threads if item.list_questions(sender)]
    if asking and current not in asking:
        current = asking[-1]
        address = current.thread.address
    elif current and not (current.takes_messages or address.direct or is_command):
        address = Address(bare_chat)  # A new thread, since a sleeping run holds this one.
    return Destination(platform, sender, address, current.list_questions(sender) if current else [])
