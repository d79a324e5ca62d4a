"""The tool and the reply form that the compiler's tests share."""

import json
from typing import Literal


def scale(service: str, replicas: int, env: Literal["staging", "prod"] = "staging"):
    """Set how many copies of a service run.

    Args:
        replicas: The number of copies.
    """
    return f"{service}: {replicas + 0} in {env}"


def short(*steps):
    return json.dumps({"steps": steps})
