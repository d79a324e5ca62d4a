"""Imports a user's app.py and finds its Bot."""

import importlib.util
import sys
import sysconfig
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

import hellig
from hellig.bot import Bot
from hellig.cli.logs import filter_log_handlers
from hellig.errors import ConfigError

_EXAMPLE = 'bot = Bot(runtime=runtime, flows="flows")'


def find_app_file(app: str) -> Path:
    """Return the Python file that `app` names, or a directory's app.py."""
    path = Path(app, "app.py") if Path(app).is_dir() else Path(app)
    if not path.is_file():
        raise ConfigError(
            f"There is no file {path}. Name the Python file that defines `bot`, "
            "or create a project with `hellig init DIR`."
        )
    if path.suffix.lower() == ".flow":
        raise ConfigError(
            f'{path} is a flow file. Name a Python file that has bot = Bot(flows="{path}").'
        )
    return path


def load_bot(app: str) -> Bot:
    module = _import(path := find_app_file(app))
    filter_log_handlers()  # The app may have added handlers.
    if not hasattr(module, "bot"):
        others = [name for name, value in vars(module).items() if isinstance(value, Bot)]
        fix = f"Rename `{others[0]}` to `bot`." if others else f"Add a line such as {_EXAMPLE}."
        raise ConfigError(f"{path} has no `bot`. {fix}")
    if not isinstance(module.bot, Bot):
        raise ConfigError(
            f"`bot` in {path} has the type {type(module.bot).__name__}, not hellig.Bot. "
            f"Write {_EXAMPLE}."
        )
    module.bot.attachments.cancel_autostart()  # The command runs the bot, and its host does not.
    return module.bot


def _import(path: Path) -> ModuleType:
    file = path.resolve()
    # Stored values name their class's module, so the name is the one that `import app` gives.
    name = file.stem
    if "." in name or _is_taken(name, file):
        name = "hellig_app"
        sys.path.append(str(file.parent))  # Last, or a telegram.py would hide the SDK.
    else:
        sys.path.insert(0, str(file.parent))
    loader = SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)  # type: ignore[arg-type]
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise ConfigError(_explain(error, path)) from None
    return module


def _is_taken(name: str, file: Path) -> bool:
    if name in sys.modules:
        return True
    spec = importlib.util.find_spec(name)
    return bool(spec and spec.origin and Path(spec.origin).resolve() != file)


def _explain(error: BaseException, app: Path) -> str:
    """Say what went wrong, at the last line of the user's own code that ran."""
    kind = type(error).__name__
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return f"{_short(error.filename)}:{error.lineno}: {kind}: {error.msg}"
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    libraries.append(str(Path(hellig.__file__).parent))
    place = str(app)
    for frame in traceback.extract_tb(error.__traceback__):
        file = Path(frame.filename)
        if file.is_file() and not any(map(file.is_relative_to, libraries)):
            place = f"{_short(frame.filename)}:{frame.lineno}"
    return f"{place}: {error}" if isinstance(error, ConfigError) else f"{place}: {kind}: {error}"


def _short(file: str) -> Path:
    path, here = Path(file), Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path
