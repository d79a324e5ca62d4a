import pytest


@pytest.fixture
def platform_name():
    """These rules do not depend on the platform."""
    return "telegram"
