"""A run's variables, as one attempt at one instruction sees them."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

from hellig.engine import subjects
from hellig.engine.app import App
from hellig.engine.observer import log
from hellig.errors import RunError
from hellig.locales import translate
from hellig.state.scopes import DELETED
from hellig.state.values import ClassChangedError, UnreadableError, UnstorableError
from hellig.text import literal
from hellig.values import File

DISPLAY_NAMES = ("user", "channel")


# Not an Exception: a custom op's `except Exception` would go on with a wrong value.
class IncompatibleStateError(BaseException):
    """What the run stored does not fit the app's classes, so it must wait for other code."""


class RunScope(MutableMapping[str, Any]):
    """Unpickles each variable on first use, so every attempt starts from the same values."""

    def __init__(
        self,
        app: App,
        bound: Mapping[str, bytes],
        inherited: Mapping[str, bytes],
        get_display_name: Callable[[str], str],
    ) -> None:
        self._app, self._bound, self._inherited = app, bound, inherited
        self.get_display_name = get_display_name
        self._live: dict[str, Any] = {}
        self._written: set[str] = set()

    def copy_for_effect(self, get_display_name: Callable[[str], str]) -> RunScope:
        """Return the variables as they are now, for a tool or an agent to read."""
        bound = ChainMap(self.dump_changes([]), dict(self._bound))
        return ReadOnlyScope(self._app, bound, self._inherited, get_display_name)

    def _get_blob(self, name: str) -> bytes:
        if name in self._written:
            return DELETED
        if name in self._bound or name in DISPLAY_NAMES:
            return self._bound.get(name, DELETED)
        return self._inherited.get(name, DELETED)

    def __contains__(self, name: object) -> bool:
        return name in self._live or name in DISPLAY_NAMES or bool(self._get_blob(str(name)))

    def __getitem__(self, name: str) -> Any:
        if name not in self._live:
            if not (blob := self._get_blob(name)):
                if name in DISPLAY_NAMES:
                    return literal(self.get_display_name(name))
                raise KeyError(name)
            try:
                self._live[name] = self._app.values.load(blob)
            except UnreadableError as error:
                if isinstance(error, ClassChangedError) and name in self._bound:
                    raise IncompatibleStateError(f"the variable {name}: {error}") from None
                notice = translate("I can no longer read the variable {name}.", name=name)
                raise RunError(notice, f"{error}.") from None
        return self._live[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._live[name] = value
        self._written.add(name)

    def __delitem__(self, name: str) -> None:
        if name not in self._live and not self._get_blob(name):
            raise KeyError(name)
        self._live.pop(name, None)
        self._written.add(name)

    def __iter__(self) -> Iterator[str]:
        for name in dict.fromkeys([*self._inherited, *self._bound, *self._live]):
            if name in self._live or self._get_blob(name):
                try:
                    self[name]
                except RunError as error:  # One stale value must not stop every agent in the chat.
                    log.warning("%s", error)
                else:
                    yield name

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(self.copy())

    def copy(self) -> dict[str, Any]:
        return dict(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)  # So `copy` and `pickle` make a snapshot, as of a dict.

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**other, **self}

    def dump_changes(self, new_files: list[File], in_place: bool = True) -> dict[str, bytes]:
        """Pickle what was bound and, if `in_place`, what was changed without being bound."""
        changed = dict.fromkeys(self._written - self._live.keys(), DELETED)
        for name, value in self._live.items():
            if name in self._written or (in_place and self._was_changed(name, value)):
                changed[str(name)] = self._app.dump_value(value, subjects.VARIABLE, new_files, name)
        return changed

    def _was_changed(self, name: str, value: Any) -> bool:
        if isinstance(value, str | int | float | File):
            return False
        # Equal values may pickle differently, so compare with one that took the same way.
        fresh = self._app.values.load(self._get_blob(name))
        try:
            return self._app.values.dump(value, []) != self._app.values.dump(fresh, [])
        except UnstorableError:
            return True


class ReadOnlyScope(RunScope):
    def __setitem__(self, name: str, value: Any) -> None:
        self.__delitem__(name)

    def __delitem__(self, name: str) -> None:
        raise RuntimeError(
            f"A tool or agent may read the scope but not change it ({name}). "
            "Return the value, and bind it with `-> var`."
        )
