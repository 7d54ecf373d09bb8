"""Reading a `postgresql://` URL, without ever repeating its password."""

import math
import re
from typing import Any
from urllib.parse import unquote

import attrs
import psycopg
from psycopg.conninfo import conninfo_to_dict

from lossless_memory.errors import InvalidInput

_URL = re.compile(r"(\w+://(?:[^@/]*@)?[^@?]*)(?:\?([^@]*))?", re.DOTALL)
_OUR_DEFAULTS = {"schema": "lossless_memory", "pool_size": "10"}
_CONNECT_SECONDS = 5


@attrs.frozen
class PostgresUrl:
    """Our two parameters, and all the others as libpq's keywords."""

    schema: str
    pool_size: int
    keywords: dict[str, Any] = attrs.field(repr=False)

    def __str__(self) -> str:
        host, port, name = (self.keywords.get(key, "") for key in ("host", "port", "dbname"))
        return f"postgresql://{host}{port and f':{port}'}/{name}?schema={self.schema}"


def parse_url(url: str, timeout: float) -> PostgresUrl:
    keywords = _keywords(url)
    if keywords is None:
        raise InvalidInput(
            "The Postgres URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/"
            "DATABASE, with @ as %40, / as %2F and % as %25 inside its parts. After a ? it takes "
            "schema, pool_size and libpq's parameters, such as sslmode."
        )
    schema, pool_size = keywords.pop("schema"), keywords.pop("pool_size")
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", schema):
        raise InvalidInput("The URL's schema must be up to 63 of a-z, 0-9 and _, as in agent_1.")
    if not re.fullmatch(r"[1-9][0-9]{0,3}", pool_size):
        raise InvalidInput("The URL's pool_size must be a whole number from 1 to 9999.")
    defaults = {
        "connect_timeout": math.ceil(min(timeout, _CONNECT_SECONDS)),
        "fallback_application_name": "lossless_memory",
    }
    return PostgresUrl(schema, int(pool_size), defaults | keywords | {"client_encoding": "utf8"})


def _keywords(url: str) -> dict[str, Any] | None:
    """Return None for a bad URL, since libpq's own error would quote the password."""
    # A stray @ or / in a password would make part of it the host, which errors do name.
    parts = _URL.fullmatch(url)
    if parts is None:
        return None
    ours, others = dict(_OUR_DEFAULTS), []
    for parameter in filter(None, (parts[2] or "").split("&")):
        name, _, value = parameter.partition("=")
        if name in ours:
            ours[name] = unquote(value)
        else:
            others.append(parameter)
    try:
        return conninfo_to_dict(f"{parts[1]}?{'&'.join(others)}") | ours
    except (psycopg.Error, UnicodeError):
        return None
