"""Imports the app again, with the project's own modules but not its libraries."""

import importlib
import linecache
import sys
from pathlib import Path
from types import ModuleType

from hellig.bot import Bot
from hellig.cli.app import find_app_file, load_bot
from hellig.errors import ConfigError


class AppLoader:
    def __init__(self, app: str) -> None:
        self.path = find_app_file(app).resolve()
        self._directories = {self.path.parent}
        self._preloaded_names, self._search_path = set(sys.modules), sys.path[:]
        # Bytecode is validated by size and whole seconds, which a quick second save can match.
        sys.dont_write_bytecode = True

    def get_directories(self) -> list[Path]:
        """Return the directories to watch: the app's, and those of its flows."""
        existing = [directory for directory in self._directories if directory.is_dir()]
        return sorted(d for d in existing if not any(map(d.parents.__contains__, existing)))

    def is_source(self, path: str) -> bool:
        """Return whether the loaded app may depend on the file `path`. A test is not one."""
        modules = self._find_modules().values()
        files = filter(None, (vars(module).get("__file__") for module in modules))
        return not path.endswith(".py") or Path(path).resolve() in (
            Path(f).resolve() for f in files
        )

    def load_bot(self) -> Bot:
        """Return a checked `Bot`. On `ConfigError`, the previous modules stay imported."""
        previous_modules, previous_path = self._remove_modules(), sys.path[:]
        sys.path[:] = self._search_path
        importlib.invalidate_caches()
        try:
            bot = load_bot(str(self.path))
            paths = [flow.path for flow in bot.flows.every] + [p.path for p in bot.flows.problems]
            paths = [path for path in paths if path and not _is_library(Path(path))]
            self._directories |= {Path(path).resolve().parent for path in paths}
            if problems := bot.problems():
                raise ConfigError("\n".join(problems))
        except ConfigError:
            self._remove_modules()
            sys.modules.update(previous_modules)
            sys.path[:] = previous_path
            raise
        # Source excerpts must show the code that is served, not a later save that failed.
        linecache.checkcache()
        for path in paths:
            linecache.getlines(path)
        return bot

    def _remove_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self._find_modules()}

    def _find_modules(self) -> dict[str, ModuleType]:
        return {
            name: module
            for name, module in list(sys.modules.items())
            if name not in self._preloaded_names and self._is_project_module(name, module)
        }

    def _is_project_module(self, name: str, module: object) -> bool:
        if name.partition(".")[0] == "hellig" or not isinstance(module, ModuleType):
            return False
        # A namespace package has no file, and holds its submodules as attributes.
        attributes = object.__getattribute__(module, "__dict__")
        location = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), "")
        path = Path(location)
        return (
            any(map(path.is_relative_to, self._directories))
            and path.suffix not in (".so", ".pyd")
            and not _is_library(path)
        )


def _is_library(path: Path) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_installed or path.is_relative_to(Path(linecache.__file__).parent)
