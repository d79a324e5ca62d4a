"""Which dynamic roles an event or an action depends on."""

from hellig.actions import Action, Request
from hellig.chat import Click, Message
from hellig.engine import limits
from hellig.engine.app import App
from hellig.engine.batch import Batch
from hellig.engine.dispatch import commands
from hellig.engine.roles import RoleLookup
from hellig.engine.threads import membership
from hellig.engine.threads.context import ThreadContext
from hellig.engine.threads.eligibility import get_role
from hellig.errors import RunError
from hellig.locales import translate
from hellig.state.runs import Run
from hellig.state.threads import InboxItem, Wait


def list_start_roles(app: App, message: Message) -> list[str]:
    """Return the role of the flow that `message` names or, for a plan or help, of all flows."""
    if not (app.start_roles and message.addressed):
        return []
    try:
        match = app.flows.match(message.text)
    except RunError:
        return []
    return [role for role in app.start_roles if not match or role == match[0].allow]


def mark_arrival(context: ThreadContext, item: InboxItem, message: Message, command: str) -> None:
    """Hold a message whose admission or command depends on a dynamic role."""
    item.awaits_admission, item.is_answer_only, item.command = item.is_answer_only, False, command
    if command:
        item.awaited_roles = commands.list_command_roles(context, command, message)
    elif item.awaits_admission:  # One look-up then serves its consumption too.
        item.awaited_roles = membership.list_question_roles(context, context.thread.waits)


def is_start_unverified(context: ThreadContext, message: Message, roles: list[str]) -> bool:
    """Return whether `message` names a flow whose role could not be checked for its sender."""
    lookup = context.lookup
    if not (lookup and lookup.has_failed(roles) and context.batch.app.starts_flow(message.text)):
        return False
    return not lookup.has_member(roles[0], message.sender)


def create_click_lookup(
    context: ThreadContext, wait: Wait, click: Click, is_admitted: bool
) -> RoleLookup | None:
    roles, lookup = membership.list_question_roles(context, [wait]), RoleLookup(context.key)
    membership.add_event(lookup, context, click.sender, roles, [wait])
    if not is_admitted:
        lookup.unadmitted.add(click.sender)
    return lookup if roles or not is_admitted else None


def may_apply_click(context: ThreadContext, lookup: RoleLookup, needed: RoleLookup) -> bool:
    """Return whether `lookup` has all that is `needed` now, and no earlier event is held."""
    if not lookup.is_complete or any(item.is_held for item in context.thread.inbox):
        return False
    return all(lookup.covers(role, people) for role, people in needed.roles.items())


def queue_click(context: ThreadContext, wait: Wait, click: Click, needed: RoleLookup) -> str | None:
    """Store a click whose look-up is slow, so that its adapter can go on with other chats."""
    inbox = context.thread.inbox
    if len(inbox) >= limits.QUEUED_MESSAGES:
        return translate(membership.LOOKUP_FAILED)
    if not any(
        i.click and (i.click.sender, i.click.token) == (click.sender, click.token) for i in inbox
    ):
        item = InboxItem(context.now, click=click, awaited_roles=list(needed.roles))
        item.awaits_admission = bool(needed.unadmitted)
        inbox.append(item)
    return None


def find_unlisted_roles(batch: Batch, run: Run, actions: list[Action]) -> list[str]:
    """Return the roles that the questions in `actions` need, and that the run has not listed."""
    questions = (action.question for action in actions if isinstance(action, Request))
    roles = {get_role(question) for question in questions if question}
    return [r for r in batch.app.access.dynamic_roles if r in roles and r not in run.role_members]
