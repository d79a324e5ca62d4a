"""Scores a model's plans beside two baselines: python -m evals.bfcl CASES.jsonl"""

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path

import click
from dotenv import load_dotenv

from evals.cases import Case, is_right, read_cases
from evals.methods import METHODS
from hellig.llm import Model
from hellig.llm.decoding import InvalidPlanError
from hellig.llm.failures import ModelError

# Any other failure is the server's or the settings', and would make the counts meaningless.
_THE_MODELS_FAULT = ("plan", "cut", "refused", "overflow")


@dataclass
class Mark:
    category: str
    valid: bool
    right: bool


async def mark(method: str, case: Case, model: Model) -> Mark:
    try:
        calls = await METHODS[method](case, model)
    except (InvalidPlanError, ModelError) as error:
        if isinstance(error, ModelError) and error.kind not in _THE_MODELS_FAULT:
            raise click.ClickException(f"{case.id}: {error}") from None
        why = f"{error.kind} {error.cause}" if isinstance(error, ModelError) else str(error)
        click.echo(f"{method} {case.id} invalid: {why!r}", err=True)
        return Mark(case.category, valid=False, right=False)
    right = is_right(calls, case.expected)
    click.echo(f"{method} {case.id} {'right' if right else 'wrong'}: {calls}", err=True)
    return Mark(case.category, valid=True, right=right)


async def score(cases: list[Case], methods: tuple[str, ...], model: Model) -> list[list[str]]:
    categories = list(dict.fromkeys(case.category for case in cases))
    rows = [["Method", "Valid", "Right", *categories, "Seconds"]]
    for method in methods:
        start = time.monotonic()
        marks = [await mark(method, case, model) for case in cases]
        columns = [[m.valid for m in marks], [m.right for m in marks]]
        columns += [[m.right for m in marks if m.category == name] for name in categories]
        counts = [f"{sum(column)}/{len(column)}" for column in columns]
        rows.append([method, *counts, f"{time.monotonic() - start:.0f}"])
    return rows


@click.command()
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--method", "methods", multiple=True, type=click.Choice(list(METHODS)))
@click.option("--max-tokens", default=512, show_default=True, help="The cap on each reply.")
@click.option("--temperature", default="0", show_default=True, help="A number, or none.")
def main(path: Path, methods: tuple[str, ...], max_tokens: int, temperature: str) -> None:
    """Score the model that OPENAI_BASE_URL and HELLIG_MODEL name on a BFCL-format file."""
    load_dotenv(".env", encoding="utf-8-sig")
    try:
        cases = read_cases(path)
        options = {} if temperature.lower() == "none" else {"temperature": float(temperature)}
    except ValueError as error:
        raise click.ClickException(str(error)) from None
    model = Model(timeout=600, max_tokens=max_tokens, **options)  # type: ignore[arg-type]
    header, *rows = asyncio.run(score(cases, methods or tuple(METHODS), model))
    for row in (header, ["---"] * len(header), *rows):
        click.echo(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
