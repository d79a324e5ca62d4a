import pytest

pytest.register_assert_rewrite("tests.process.scenarios", "tests.process.harness")
