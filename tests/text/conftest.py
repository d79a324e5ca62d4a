import pytest

from tests.text.screens import SCREENS


@pytest.fixture(params=SCREENS, scope="session")
def screen(request):
    return SCREENS[request.param]
