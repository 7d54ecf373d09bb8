"""What a client is told of a failure. Where the store is, and why it failed, is only logged."""

import logging
import re
import traceback
from collections.abc import Mapping

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from lossless_memory import errors
from lossless_memory.interfaces.http.schemas import Failure, respond
from lossless_memory.interfaces.http.statuses import status_of

UNAVAILABLE = "The store is not available. Try again shortly."

_IN_DOUBT = "A write was stored whole or not at all, and messages with ids are stored only once."
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_MOST_PROBLEMS = 5
_NAMES_A_PLACE = re.compile(r"://|\b[Tt]he store\b|(?:^|\s)(?:/|[A-Z]:\\)\S")

_logger = logging.getLogger("lossless_memory.http")


def failure(status: int, message: str) -> Response:
    return respond(Failure(error=message), status, _HEADERS.get(status))


def explain(error: Exception) -> Response:
    """Return the response to any error, and log the ones that are the operator's to mend."""
    if isinstance(error, RequestValidationError):
        return failure(422, _problems(error))
    if isinstance(error, HTTPException):
        message = f"{error.detail.removesuffix('.')}. /docs lists what this server offers."
        return respond(Failure(error=message), error.status_code, error.headers)
    if isinstance(error, errors.LosslessMemoryError):
        status = status_of(error)
        if status < 500:
            return failure(status, str(error))
        _logger.error("A request failed: %s", error)
        if status == 503:
            return failure(503, f"{UNAVAILABLE} {_IN_DOUBT}")
    else:  # Its message is left out, since it may quote the request.
        frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
        _logger.error("A request failed with %s:\n%s", type(error).__name__, frames)
    return failure(500, f"The server failed with {type(error).__name__}. See its log.")


def for_client(causes: Mapping[str, str]) -> dict[str, str]:
    """Return the `errors` of a recall or a context, without those that name a host or a path."""
    told = dict(causes)
    for name, cause in causes.items():
        if _NAMES_A_PLACE.search(cause):
            _logger.error("%s failed: %s", name, cause)
            told[name] = "It failed. See the server's log."
    return told


def _problems(error: RequestValidationError) -> str:
    if isinstance(error.body, bytes):
        return "The body was not sent as JSON. Send `Content-Type: application/json`."
    problems = (
        f"{'.'.join(map(str, each['loc'])):.100}: {each['msg']}."
        for each in error.errors()[:_MOST_PROBLEMS]
    )
    return " ".join([*problems, "/docs describes each request."])
