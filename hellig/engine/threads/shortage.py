"""The notices for a question that too few people can answer."""

from hellig.engine.batch import Batch
from hellig.engine.platform import crosses_installations
from hellig.engine.threads.context import ThreadContext, open_run_thread
from hellig.engine.threads.eligibility import get_members, get_role
from hellig.errors import RunError
from hellig.locales import translate, translate_plural
from hellig.questions import NAMED_PEOPLE
from hellig.state.runs import Run
from hellig.state.threads import Wait


def create_shortage_error(context: ThreadContext, run: Run, wait: Wait, count: int) -> RunError:
    """`count` people could answer."""
    if not (role := get_role(wait)):
        return RunError(
            translate(
                "This needs a private answer, but I cannot send you a direct message. "
                "Write to me in private once, and then start this again."
            )
        )
    ids = wait.people or [id for member in get_members(context.batch, run, wait) for id in member]
    has_members = not wait.each and not all(crosses_installations(id, run.chat) for id in ids)
    explain = _explain_named_shortage if role == NAMED_PEOPLE else _explain_role_shortage
    notice = explain(wait, count, has_members)
    return RunError(notice, "Add people to it in Bot(roles=...), or lower the quorum.")


def _explain_role_shortage(wait: Wait, count: int, has_members: bool) -> str:
    role, needed = get_role(wait), wait.quorum or 1
    if wait.unreachable:
        return translate_plural(
            "This needs an answer from the role {role}, but I cannot reach {people}.",
            "This needs {count} approvals from the role {role}, but I cannot reach {people}.",
            needed,
            role=role,
            people=", ".join(wait.unreachable),
        )
    if count:
        return translate(
            "This needs {quorum} approvals from the role {role}, but only {eligible} may "
            "give one, since a request's own authors do not count.",
            quorum=needed,
            role=role,
            eligible=count,
        )
    if has_members:
        return translate_plural(
            "This needs an answer from the role {role}, but you cannot answer your own request.",
            "This needs {count} approvals from the role {role}, but you cannot answer your "
            "own request.",
            needed,
            role=role,
        )
    return translate_plural(
        "This needs an answer from the role {role}, but it has no members here.",
        "This needs {count} approvals from the role {role}, but it has no members here.",
        needed,
        role=role,
    )


def _explain_named_shortage(wait: Wait, count: int, has_members: bool) -> str:
    needed = wait.quorum or 1
    if wait.unreachable:
        return translate_plural(
            "This needs an answer from the people named, but I cannot reach {people}.",
            "This needs {count} approvals from the people named, but I cannot reach {people}.",
            needed,
            people=", ".join(wait.unreachable),
        )
    if count:
        return translate(
            "This needs {quorum} approvals from the people named, but only {eligible} may "
            "give one, since a request's own authors do not count.",
            quorum=needed,
            eligible=count,
        )
    if wait.people and not has_members:
        return translate_plural(
            "This needs an answer from the people named, but they are in another workspace.",
            "This needs {count} approvals from the people named, but they are in another "
            "workspace.",
            needed,
        )
    if wait.people:
        return translate_plural(
            "This needs an answer from the people named, but you cannot answer your own request.",
            "This needs {count} approvals from the people named, but you cannot answer your "
            "own request.",
            needed,
        )
    return translate_plural(
        "This needs an answer from the people named, but nobody was named.",
        "This needs {count} approvals from the people named, but nobody was named.",
        needed,
    )


def report_unreachable(batch: Batch, run: Run, people: list[str]) -> None:
    with batch.app.locales.activate(run.locale):
        notice = translate(
            "I cannot reach {people}, so their answer will not count. They may have to send me a "
            "message first.",
            people=", ".join(people),
        )
    open_run_thread(batch, run, run.thread_key).post(notice)
