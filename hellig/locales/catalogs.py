"""Loads the gettext catalogs of Hellig and of the app. They are read as `.po` files."""

import functools
import os
from collections.abc import Callable
from contextvars import Token
from pathlib import Path
lazy import gettext

lazy import babel
lazy from babel.messages import pofile

from hellig.errors import ConfigError
from hellig.locales.translation import ENGLISH, Locale, current_locale
from hellig.text import PLACEHOLDER

AUTO = "auto"
DIRECTORY = Path(__file__).parent

_PLATFORM_TAGS = {"es_la": "es_419"}  # Slack's tag for Latin America; in CLDR, LA is Laos.


class Locales:
    """The locales of one bot. `directory` has the app's catalogs, which override Hellig's."""

    def __init__(self, name: str = "en", directory: str | os.PathLike[str] | None = None) -> None:
        self.is_auto, self.default = name == AUTO, ENGLISH
        if name == "en" and directory is None:
            return
        self._paths = [*_find_catalogs(DIRECTORY), *_find_catalogs(directory)]
        for _, path in self._paths if directory else ():
            _read_catalog(path, path.stat().st_mtime_ns)  # So that an error stops the start.
        self._select = functools.lru_cache(256)(self._create_personal_locale)
        parsed = _parse_name("en" if self.is_auto else name)
        if not (parsed and (parsed.language == "en" or self._list_paths(parsed))):
            known = ", ".join(sorted({"en", *(name for name, _ in self._paths)}))
            raise ConfigError(
                f'Bot(locale={name!r}) has no catalog. Use "auto" or one of {known}, or add '
                "LANGUAGE.po to a directory and pass Bot(catalogs=...)."
            )
        self.default = self._create_locale(parsed, "" if str(parsed) == "en" else str(parsed))

    def select(self, tag: str) -> Locale:
        """Return the locale for a person whose platform setting is `tag`, such as `pt-BR`."""
        return self._select(tag) if self.is_auto and tag else self.default

    def activate(self, tag: str) -> Token[Locale]:
        """Make `select(tag)` the current locale: until the end of a `with` block, if in one."""
        return current_locale.set(self.select(tag))

    def _create_personal_locale(self, tag: str) -> Locale:
        parsed = _parse_name(tag) or _parse_name(tag.partition("-")[0])
        # `en-US` is the platforms' default, so it does not show how a person writes dates.
        if not parsed or parsed.language == "en" or not self._list_paths(parsed):
            return self.default
        return self._create_locale(parsed, str(parsed))

    def _list_paths(self, locale: babel.Locale) -> list[Path]:
        """Return the catalogs for `locale`, each before those that override it."""
        names = dict.fromkeys([locale.language, str(locale)])
        return [path for name in names for own, path in self._paths if own == name]

    def _create_locale(self, locale: babel.Locale, conventions: str) -> Locale:
        messages: dict[str, str] = {}
        plurals: dict[str, Callable[[int], str]] = {}
        for path in self._list_paths(locale):
            catalog = _read_catalog(path, path.stat().st_mtime_ns)
            messages |= catalog.messages
            plurals |= catalog.plurals
        return Locale(conventions, messages, plurals)


def _parse_name(name: str) -> babel.Locale | None:
    try:
        name = name.replace("-", "_")
        return babel.Locale.parse(_PLATFORM_TAGS.get(name.lower(), name))
    except babel.UnknownLocaleError, ValueError, AttributeError:
        return None


def _find_catalogs(directory: str | os.PathLike[str] | None) -> list[tuple[str, Path]]:
    """Return the locale name and the path of each `NAME.po` and `NAME/LC_MESSAGES/hellig.po`."""
    if directory is None:
        return []
    found = [(path.stem, path) for path in sorted(Path(directory).glob("*.po"))]
    found += [(path.parts[-3], path) for path in Path(directory).glob("*/LC_MESSAGES/hellig.po")]
    if not found:
        raise ConfigError(f"Bot(catalogs={os.fspath(directory)!r}) has no catalog, such as de.po.")
    for name, path in found:
        if not _parse_name(name):
            raise ConfigError(f"{path} is not named after a locale, such as it or pt_BR.")
    return [(str(_parse_name(name)), path) for name, path in found]


@functools.lru_cache(64)
def _read_catalog(path: Path, modified_at: int) -> Locale:
    """Return the catalog's entries, except the empty and the fuzzy ones."""
    name = path.parts[-3] if path.name == "hellig.po" else path.stem
    try:
        with path.open(encoding="utf-8-sig") as file:
            catalog = pofile.read_po(file, _parse_name(name), abort_invalid=True)
        get_form_index = gettext.c2py(catalog.plural_expr)
    except (pofile.PoFileError, OSError, ValueError) as error:
        raise ConfigError(f"{path} is not a gettext catalog in UTF-8: {error}") from None
    messages: dict[str, str] = {}
    plurals: dict[str, Callable[[int], str]] = {}
    for entry in catalog:
        ids, forms = _list_forms(entry.id), _list_forms(entry.string)
        if not (ids[0] and all(forms)) or entry.fuzzy:
            continue
        known = PLACEHOLDER.findall(" ".join(ids))
        if unknown := set(PLACEHOLDER.findall(" ".join(forms))).difference(known):
            raise ConfigError(
                f"{path}:{entry.lineno}: The translation has the placeholder {{{min(unknown)}}}, "
                f"which {ids[0]!r} does not."
            )
        if entry.pluralizable:
            plurals[ids[0]] = functools.partial(_select_form, forms, get_form_index)
        else:
            messages[ids[0]] = forms[0]
    return Locale("", messages, plurals)


def _list_forms(value: str | list[str] | tuple[str, ...] | None) -> list[str]:
    return [value or ""] if isinstance(value, str | None) else list(value)


def _select_form(forms: list[str], get_form_index: Callable[[int], int], count: int) -> str:
    return forms[min(get_form_index(count), len(forms) - 1)]
