"""The user's application, as the engine sees it."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from cachetools import LRUCache

from hellig.compiler import Compiler
from hellig.engine import limits
from hellig.engine.access import Access
from hellig.errors import ConfigError, RunError
from hellig.fields import FormSchema
from hellig.flows import Flows
from hellig.flows.python_flow import PythonFlow
from hellig.locales import Locales, translate
from hellig.runtime import Runtime
from hellig.state.values import UnstorableError, ValueCodec
from hellig.tools import Tool
from hellig.values import Approval, File


class App:
    # A cached property makes the other attributes of its dictionary slower to read.
    __slots__ = ("__dict__", "access", "defaults", "flows", "locales", "runtime", "values")

    def __init__(
        self,
        runtime: Runtime,
        compiler: Compiler | None,
        flows: Flows,
        access: Access,
        classes: Iterable[Any],
        defaults: Mapping[str, Any],
        read_file: Callable[[str], bytes],
        locales: Locales,
    ) -> None:
        self.locales = locales
        self.runtime, self.compiler, self.flows, self.access = runtime, compiler, flows, access
        allowed = {flow.allow for flow in flows.values()}
        self.start_roles = [role for role in access.dynamic_roles if role in allowed]
        self.values = ValueCodec([Approval, *self._iterate_annotations(), *classes], read_file)
        self.form_schemas = LRUCache[str, FormSchema](1000)  # By the id of an open wait.
        self.defaults = {name: self._dump_default(name, value) for name, value in defaults.items()}

    def _iterate_annotations(self) -> Iterator[Any]:
        """Yield the annotations that name the classes which the store may hold."""
        for tool in map(self.runtime.tool, self.runtime.tools):
            yield tool.signature.return_annotation
            yield from (parameter.annotation for parameter in tool.parameters.values())
        for agent in self.runtime.agents.values():
            for function in (getattr(agent, name, None) for name in ("runtime", "respond")):
                if callable(function):
                    yield Tool("", function).signature.return_annotation
        for flow in self.flows.values():
            if isinstance(flow, PythonFlow):
                yield from (parameter.annotation for parameter in flow.parameters.values())

    def _dump_default(self, name: str, value: Any) -> bytes:
        files: list[File] = []
        try:
            blob = self.values.dump(value, files)
            if files:
                raise UnstorableError(
                    "a File belongs to one chat, so return it from a tool instead"
                )
        except UnstorableError as error:
            raise ConfigError(f"runtime.scope[{name!r}] cannot be stored: {error}.") from None
        return blob

    def prepare_converters(self) -> None:
        """The first converter imports pydantic, which would stall every conversation."""
        for tool in map(self.runtime.tool, self.runtime.tools):
            with contextlib.suppress(Exception):  # A step that calls the tool will report it.
                for parameter in tool.signature.parameters:
                    tool.get_converter(parameter)

    def dump_value(self, value: Any, subject: str, new_files: list[File], name: str = "") -> bytes:
        """Encode a value within the limits, or raise `RunError`. `subject` is from `subjects`."""
        files: list[File] = []
        try:
            blob = self.values.dump(value, files)
        except UnstorableError as error:
            notice = translate(
                "I could not store {subject}.", subject=translate(subject, name=name)
            )
            raise RunError(notice, f"{error}.") from None
        if len(blob) > limits.VALUE_BYTES:
            subject = translate(subject, name=name)
            notice = translate("I could not store {subject}: it is over 1 MB.", subject=subject)
            raise RunError(notice, "Return a File.")
        if files and any(file.size > limits.FILE_BYTES for file in files):
            subject = translate(subject, name=name)
            raise RunError(
                translate("I could not store {subject}: the file is over 20 MB.", subject=subject)
            )
        new_files += files
        return blob

    def names_flow(self, text: str) -> bool:
        """Return whether `text` is `/flow` or `!flow`, which is never taken for an answer."""
        return text.startswith(("/", "!")) and self.starts_flow(text)

    @cached_property
    def listening_flows(self) -> frozenset[str]:
        """The names of the flows that call `receive_message`."""
        python_flows = (flow for flow in self.flows.values() if isinstance(flow, PythonFlow))
        return frozenset(flow.name for flow in python_flows if flow.receives_messages)

    def starts_flow(self, text: str) -> bool:
        try:
            return self.flows.match(text) is not None
        except RunError:
            return True
