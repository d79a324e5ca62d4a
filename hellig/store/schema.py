"""The current store format, and the SQL that creates it."""

from importlib import resources

from hellig.errors import ConfigError

FORMAT = 2


def read_schema(dialect: str) -> str:
    return (resources.files("hellig.store") / "schemas" / f"{dialect}.sql").read_text("utf-8")


def refuse_newer(location: str, version: int) -> None:
    if version > FORMAT:
        raise ConfigError(
            f"The store {location} has format {version}, from a newer Hellig; this one reads up to "
            f"format {FORMAT}. It was left untouched. Upgrade Hellig, or change HELLIG_STORE."
        )
