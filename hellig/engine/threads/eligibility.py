"""Who may answer a question."""

from itertools import chain

from hellig.engine.access import Identity
from hellig.engine.batch import Batch
from hellig.engine.platform import crosses_installations
from hellig.engine.threads.context import ThreadContext, find_thread
from hellig.locales import translate
from hellig.questions import ANYONE, NAMED_PEOPLE, STARTER, Question
from hellig.state.runs import Run
from hellig.state.threads import Wait

_NO_ROLE = frozenset({ANYONE, STARTER})


def get_role(question: Question | Wait) -> str:
    """Return the role that the question is put to, `NAMED_PEOPLE`, or "" for neither."""
    return question.each or ("" if question.by in _NO_ROLE else question.by)


def get_members(batch: Batch, run: Run, question: Question | Wait) -> list[Identity]:
    """Return the members of the question's role; of a dynamic one, as last looked up."""
    access, role = batch.app.access, get_role(question)
    if role in access.dynamic_roles:
        if not isinstance(question, Wait):
            return run.role_members[role].identities
        if question.members is not None:
            return question.members
    return access.get_identities(role)


def get_candidates(batch: Batch, run: Run, question: Question | Wait, key: str) -> list[Identity]:
    """Return the people whose answer would count. `key` is the question's thread."""
    own_ids = (
        tuple(id for id in ids if not crosses_installations(id, run.chat))
        for ids in _list_candidates(batch, run, question, key)
    )
    return [ids for ids in own_ids if ids]


def _list_candidates(batch: Batch, run: Run, question: Question | Wait, key: str) -> list[Identity]:
    members = get_members(batch, run, question)
    if question.each:
        prefix = key[: key.index(":") + 1]
        own = (tuple(id for id in ids if id.startswith(prefix)) for ids in members)
        return list(dict.fromkeys(filter(None, own)))
    aliases, named = batch.app.access.get_aliases(members), question.by == NAMED_PEOPLE
    ids = question.people if named else [id for identity in members for id in identity]
    identities = dict.fromkeys(aliases.get(id, (id,)) for id in ids)
    if named and not question.quorum:
        return list(identities)
    requesters = {run.starter, *run.requesters}
    return [identity for identity in identities if requesters.isdisjoint(identity)]


def find_original(context: ThreadContext, wait: Wait) -> tuple[ThreadContext, Wait] | None:
    if not wait.original_key:
        return context, wait
    if other := find_thread(context.batch, wait.original_key):
        for original in other.thread.waits:
            if original.id == wait.id:
                return other, original
    return None


def get_awaited(context: ThreadContext, wait: Wait) -> list[Identity]:
    """Return who may still answer; nobody in particular if anyone may."""
    if not get_role(wait):
        return [(wait.sole_answerer,)] if wait.sole_answerer not in ("", *wait.unreachable) else []
    run, found = context.batch.get_open_run(wait.run_key), find_original(context, wait)
    if not (run and found):
        return []
    excluded = {*found[1].answers, *found[1].unreachable}
    candidates = get_candidates(context.batch, run, found[1], found[0].key)
    return [identity for identity in candidates if excluded.isdisjoint(identity)]


def may_answer(context: ThreadContext, wait: Wait, person: str) -> bool:
    """For a dynamic role, this is False unless a look-up has just confirmed the membership."""
    return is_awaited(context, wait, person) and (
        not context.batch.app.access.dynamic_roles or _is_confirmed(context, wait, person)
    )


def could_answer(context: ThreadContext, wait: Wait, person: str) -> bool:
    """For routing, which precedes the look-up: anyone may have joined a dynamic role."""
    is_dynamic = get_role(wait) in context.batch.app.access.dynamic_roles
    return (is_dynamic and not wait.is_remote) or is_awaited(context, wait, person)


def _is_confirmed(context: ThreadContext, wait: Wait, person: str) -> bool:
    if (role := get_role(wait)) not in context.batch.app.access.dynamic_roles:
        return True
    if not (members := context.lookup and context.lookup.results.get(role)):
        return False
    if not members.error:
        return members.tested is None or person in members.tested
    found = find_original(context, wait)
    return all(map(members.includes, [person, *(found[1].answers if found else ())]))


def is_awaited(context: ThreadContext, wait: Wait, person: str) -> bool:
    if not get_role(wait):
        return wait.sole_answerer in ("", person)
    return not wait.is_remote and person in chain.from_iterable(get_awaited(context, wait))


def is_asked_by_name(context: ThreadContext, wait: Wait, person: str) -> bool:
    """Return whether the flow chose this person, who may then answer without being admitted."""
    is_chosen = wait.by == NAMED_PEOPLE or (
        context.thread.address.direct and not wait.sole_answerer
    )
    return is_chosen and may_answer(context, wait, person)


def explain_refusal(context: ThreadContext, wait: Wait, person: str) -> str:
    run, found = context.batch.get_open_run(wait.run_key), find_original(context, wait)
    if found and person in found[1].answers:
        return translate("I already have your answer.")
    if not (role := get_role(wait)):
        return translate(
            "This thread is waiting for someone else's answer. Start a new one to talk to me."
        )
    if role in context.batch.app.access.dynamic_roles and not _is_confirmed(context, wait, person):
        return translate("I could not check who has the role {role}. Please try again.", role=role)
    is_named = role == NAMED_PEOPLE
    if run and not wait.each and person == run.starter:
        if is_named:
            return translate("You started this, so it is waiting for someone else who was asked.")
        return translate(
            "You started this, so it is waiting for someone else in the role {role}.", role=role
        )
    if run and not wait.each and person in run.requesters:
        if is_named:
            return translate(
                "You answered this request's questions, so it is waiting for someone else who was "
                "asked."
            )
        return translate(
            "You answered this request's questions, so it is waiting for someone else in the role "
            "{role}.",
            role=role,
        )
    if is_named:
        return translate("This is waiting for someone who was asked.")
    return translate("This is waiting for someone in the role {role}.", role=role)
