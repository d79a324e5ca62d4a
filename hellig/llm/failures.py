"""Each way that a model call fails: a short notice for the thread, and the fix for the log."""

import re
from typing import Any

from hellig.errors import RunError
from hellig.locales import define_message, translate
from hellig.secrets import redact

# Kind: (notice, fix). Journals store the kinds, so they must not be renamed.
_FAILURES = {
    "unset": (
        define_message("No model is set up for this bot."),
        "Set OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own.",
    ),
    "settings": (define_message("The model's settings are wrong."), ""),
    "key": (
        define_message("The model's server refused this bot's key."),
        "Check OPENAI_API_KEY, or key_variable= for a Model with its own base_url.",
    ),
    "model": (
        define_message("The model's server does not have the model that I asked for."),
        "Check HELLIG_MODEL, and OPENAI_BASE_URL, which usually ends in /v1.",
    ),
    "unreachable": (
        define_message("I could not reach the model. Please try again."),
        "Check OPENAI_BASE_URL, and that the server is up.",
    ),
    "timeout": (
        define_message("The model took too long to answer. Please try again."),
        "For a slow model, raise HELLIG_MODEL_TIMEOUT.",
    ),
    "quota": (
        define_message("The model's account is out of credit or quota."),
        "Add credit, or raise the spending limit, in the provider's billing settings.",
    ),
    "rate": (
        define_message("The model is busy: it hit a rate limit. Please try again in a minute."),
        "If this is frequent, ask the provider for a higher rate limit.",
    ),
    "overflow": (
        define_message("That is too long for the model. Please send something shorter."),
        "Give it fewer tools, or set HELLIG_MODEL to one with a larger context.",
    ),
    "images": (
        define_message(
            "The model did not take that request. It may be one that cannot read images."
        ),
        "Set HELLIG_MODEL to a model that accepts images.",
    ),
    "refused": (
        define_message("The model declined that request."),
        "Reword the request or the instructions.",
    ),
    "cut": (
        define_message("The model's answer was cut off. Please ask for less at a time."),
        "To allow longer answers, pass model=Model(max_tokens=...).",
    ),
    "broken": (
        define_message("The model's answer broke off. Please try again."),
        "Check the server's log, and any proxy between it and the bot.",
    ),
    "odd": (
        define_message("The model's server sent an answer that I could not read."),
        "Check that OPENAI_BASE_URL is an OpenAI-compatible API; it usually ends in /v1.",
    ),
    "rejected": (
        define_message("The model's server rejected my request."),
        "Check HELLIG_MODEL and the options given to Model(...).",
    ),
    "server": (
        define_message("The model's server failed. Please try again."),
        "Check the provider's status, or the server's log.",
    ),
    "cap": (
        define_message("You have reached today's limit for the model. It resets at midnight UTC."),
        "Raise HELLIG_DAILY_TOKENS, or set it to off.",
    ),
    "plan": (
        define_message(
            "I could not make a valid plan for that, so nothing ran. Please put it another way."
        ),
        "Improve the tools' docstrings, or set HELLIG_MODEL to a stronger model.",
    ),
    "steps": (
        define_message("I stopped, because that took too many steps."),
        "To allow more, pass openai_agent(..., most_steps=...).",
    ),
}
_OVERFLOW_CODES = ("context_length_exceeded", "exceed_context_size_error")
_BILLING_CODES = ("insufficient_quota", "billing_not_active", "credit_balance_exhausted")
# vLLM, DeepSeek, Anthropic and Gemini report an overflow as a plain 400 with no code of its own.
_OVERFLOW_PHRASES = (
    "context length",
    "context size",
    "context window",
    "prompt is too long",
    "maximum number of tokens",
    "maximum model length",
)
_KINDS_BY_STATUS = {
    401: "key",
    402: "quota",
    403: "key",
    404: "model",
    408: "timeout",
    413: "overflow",
    429: "rate",
    504: "timeout",
}


class ModelError(RunError):
    """A model call that gave no usable answer. `cause` is what the server or the checker said.

    `status` is the HTTP status, and `param` the top-level request field that the error names.
    """

    def __init__(self, kind: str, cause: str = "", status: int = 0, param: str = "") -> None:
        self.status, self.param = status, param
        notice, fix = _FAILURES[kind]
        self.kind, self.cause = kind, redact(cause)[:1000]
        super().__init__(translate(notice), f"{fix} {self.cause}".strip())

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelError, (self.kind, self.cause)


class ToolFailed(RunError):
    """An MCP tool reported an error. An agent is told its `detail`, and may try again."""


def classify_body(body: Any, status: int = 0) -> ModelError:
    """Classify an error body. `status` is 0 if it came in a stream or in a 200 response."""
    fields = body if isinstance(body, dict) else {}
    code, error_type = str(fields.get("code")), str(fields.get("type"))
    cause = f"The server said: {f'HTTP {status} ' if status else ''}{body}"
    status = status or (int(code) if code.isdecimal() else 0)
    if (
        code in _BILLING_CODES
        or error_type in _BILLING_CODES
        or code.endswith("_spend_limit_exceeded")
    ):
        kind = "quota"
    elif status == 429 or code.startswith("rate_limit") or error_type.startswith("rate_limit"):
        kind = "rate"
    elif (
        code in _OVERFLOW_CODES
        or error_type in _OVERFLOW_CODES
        or any(phrase in cause.lower() for phrase in _OVERFLOW_PHRASES)
    ):
        kind = "overflow"
    elif code in ("content_filter", "content_policy_violation"):
        kind = "refused"
    elif code == "model_not_found":
        kind = "model"
    else:
        kind = _KINDS_BY_STATUS.get(status, "rejected" if 400 <= status < 500 else "server")
    param = re.split(r"[.\[]", str(fields.get("param") or ""), maxsplit=1)[0]
    return ModelError(kind, cause, status, param)
