import pytest


@pytest.fixture
def store_url(request, tmp_path):
    """Forms add no SQL, so most tests need only one store."""
    if getattr(request, "param", "") == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "hellig.db")


@pytest.fixture
def serve_flow(world):
    """Serve a Python flow as `go`, and return the list of the values that it returns."""

    async def serve(function, **options):
        results = []

        async def go(ctx):
            results.append(await function(ctx))

        await world.serve(**options)
        world.bot.flow(go)
        return results

    return serve
