"""Replacing keys, tokens and passwords with a marker.

A secret is known by a vendor's prefix or by the name that it is given, and never by looking
random: hashes and UUIDs look random too. The rules are our own, since the scanners for Python
either flag by randomness and lack today's prefixes, or ship a large binary for a few platforms.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import attrs

from lossless_memory.messages.validate import Incoming

_MARKER = "[REDACTED:{}]"

_VENDORS = {
    "anthropic": r"sk-ant-[\w-]{20,}",
    "openai": r"sk-(?:proj|svcacct|admin|or-v1|lf)-[\w-]{20,}|sk-(?=[a-z]*[A-Z\d])[A-Za-z\d]{20,}",
    "aws": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z\d]{16}\b|ABSK[A-Za-z\d+/]{60,}=*",
    "github": r"gh[pousr]_[A-Za-z\d]{30,}|github_pat_\w{30,}",
    "gitlab": r"gl(?:pat|rt|ptt|dt|cbt|oas)-[\w.-]{20,}",
    "google": r"AIza[\w-]{35,}|ya29\.[\w.-]{30,}|GOCSPX-[\w-]{24,}",
    "slack": r"(?:xox[abeprs]|xapp)-\d[\w-]{10,}|hooks\.slack\.com/[a-z]{8,9}/T[\w/]{20,}",
    "stripe": r"[sr]k_(?:live|test)_[A-Za-z\d]{16,}|whsec_[A-Za-z\d+/]{24,}=*",
    "npm": r"npm_[A-Za-z\d]{36,}",
    "pypi": r"pypi-Ag[\w-]{40,}",
    "huggingface": r"hf_[A-Za-z\d]{30,}",
    "sendgrid": r"SG\.[\w-]{16,32}\.[\w-]{30,}",
    "telegram": r"\d{8,10}:AA[\w-]{33}",
    "discord": r"discord(?:app)?\.com/api/webhooks/\d+/[\w-]{30,}",
    "age": r"AGE-SECRET-KEY-1[A-Z\d]{58}",
    "jwt": r"eyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]{10,}",
    "token": (
        r"(?:gsk_|xai-|pplx-|r8_|nvapi-|tvly-|pcsk_|lsv2_(?:pt|sk)_|do[opr]_v1_|shp(?:at|ss|ca|pa)_"
        r"|dckr_pat_|sbp_|sb_secret_|lin_api_|ntn_|glsa_|glc_|sntry[su]_|hv[sb]\.|dapi|PMAK-|ATATT3"
        r"|tskey-|figd_|sq0(?:atp|csp)-|dp\.(?:pt|st)\.|rubygems_|pscale_(?:tkn|pw)_)"
        r"(?=[\w-]{0,40}\d)[\w=-]{28,}"
    ),
}
# A word starts here, or after an escaped line end in a string of JSON.
_START = r"(?:(?<![A-Za-z\d])|(?<=\\[nrt]))"
_VENDOR_KEY = re.compile(
    f"{_START}(?:{'|'.join(f'(?P<{kind}>{pattern})' for kind, pattern in _VENDORS.items())})",
    re.ASCII,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).){16,20000}-----END [A-Z\d ]{0,50}-----"
    r"|(?:(?:\s|\\[nr]|\d{1,6}[→\t]){1,20}[A-Za-z\d+/=]{16,})+)",  # Output is often cut short.
    re.DOTALL,
)
_URL_PASSWORD = re.compile(r"://[^\s/:@\"']{0,200}:(?P<value>[^\s/\"'\\]{1,200})@(?=[\w\[])")
_AUTHORIZATION = re.compile(
    r"(?i:authorization[\"']?[:=] ?[\"']?(?:basic|token)|bearer) "
    r"(?P<value>(?=[\w.~+/-]{0,40}[\d=])[\w.~+/-]{16,}=*)"
)
_ASSIGNMENT = re.compile(r"(?<![\w.-])(?P<name>[\w.-]{2,80}+)(?:\\?[\"'])?(?P<sign> = |=|: ?)")
_VALUE = re.compile(
    r"(?P<quote>\\?[\"'`])(?P<quoted>(?:(?!(?P=quote))[^\n]){1,4000}+)(?P=quote)"
    r"|(?P<bare>(?:[^\s\"'`\\]|\\(?![nrt\"]))++)"
)
_HINT = re.compile("pass|pwd|secret|token|key|credential", re.IGNORECASE)
_SECRET_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)|[_.-](?:pass|pwd)|secret(?:[_.-]?key(?:_base)?)?|credentials?"
    r"|(?:api|access|private|auth|account|master|signing|encryption|service_role)[_.-]?key"
    r"|(?:api|access|auth|refresh|bot|session)[_.-]?token)(?:_?\d+|_(?:prod|dev|test)\w*)?$",
    re.IGNORECASE,
)
_ENV_SECRET_NAME = re.compile(
    r"(?:\w*_)?TOKEN|(?!\w*(?:PUBLI|CACHE|PRIMARY|FOREIGN|SORT|PARTITION|IDEMPOTENCY))\w+_KEY"
)
# References to a secret, and stand-ins for one.
_NOT_A_VALUE = re.compile(
    r"\[REDACTED:|\$[({A-Z_]|\$[a-z_]+$|[#%]?\{|<|%\(?\w*\)?s$|[=>]|[*x.…]+$|(?:~|\.{1,2})/|/[a-z]{2,}/"
    r"|(?i:true|false|null|none|nil|undefined|string|str|include|omit|same-origin)\W*$"
)
_SHORTEST_KEY = 8
_WORD = re.compile(r"[A-Za-z_.]+[,;:)]*")
_CALL = re.compile(r"[A-Za-z_][\w.:]*[(\[<]")
_BINARY_FIELDS = ("signature", "thoughtSignature", "encrypted_content")
_BASE64 = re.compile(r"(?:data:[\w/;=.+-]{1,120},)?[A-Za-z\d+/]{512,}=*")


def redact(value: Any) -> tuple[Any, int]:
    """Return a JSON value with a marker in place of each secret, and how many there were."""
    redactor = _Redactor()
    return redactor.value(value), redactor.count


def redact_message(message: Incoming) -> Incoming:
    """Return a message without its secrets, and with their number in its metadata."""
    raw, count = redact(message.raw)
    metadata = {**message.metadata, "redacted": count}
    return attrs.evolve(message, raw=raw, metadata=metadata) if count else message


class _Redactor:
    def __init__(self) -> None:
        self.count = 0

    def value(self, value: Any, name: str = "") -> Any:
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {key: self.value(item, key) for key, item in value.items()}
        if not isinstance(value, str) or name in _BINARY_FIELDS or _BASE64.fullmatch(value):
            return value
        text = self._text(value)
        is_named = (
            _HINT.search(name) and _is_secret_name(name) and text and not _NOT_A_VALUE.match(text)
        )
        return self._marker("secret") if is_named and text == value else text

    def _text(self, text: str) -> str:
        if text.startswith(('{"', '[{"')):  # A tool's arguments or result, which must stay JSON.
            with suppress(ValueError, RecursionError):
                before, redacted = self.count, self.value(json.loads(text))
                return text if self.count == before else json.dumps(redacted, ensure_ascii=False)
        text = _PRIVATE_KEY.sub(lambda _: self._marker("private-key"), text)
        text = _VENDOR_KEY.sub(lambda found: self._marker(str(found.lastgroup)), text)
        text = self._replace(text, [found.span("value") for found in _URL_PASSWORD.finditer(text)])
        text = self._replace(text, [found.span("value") for found in _AUTHORIZATION.finditer(text)])
        return self._replace(text, [*_assigned_secrets(text)]) if _HINT.search(text) else text

    def _replace(self, text: str, spans: list[tuple[int, int]]) -> str:
        pieces, done = [], 0
        for start, end in spans:
            if start >= done and not _NOT_A_VALUE.match(text[start:end]):
                pieces += [text[done:start], self._marker("secret")]
                done = end
        return "".join([*pieces, text[done:]])

    def _marker(self, kind: str) -> str:
        self.count += 1
        return _MARKER.format(kind)


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name[-80:]) or _ENV_SECRET_NAME.fullmatch(name[-80:]))


def _assigned_secrets(text: str) -> Iterator[tuple[int, int]]:
    """Yield where the value is in each `NAME=value` or `"name": "value"` that gives a secret."""
    position = 0
    while found := _ASSIGNMENT.search(text, position):
        name, position = found["name"], found.end()
        before = text[found.start() - 1 : found.start()]
        if before == "\\" and name[0] in "nt":  # An escaped line end or tab.
            name, before = name[1:], "\n"
        if _HINT.search(name) and _is_secret_name(name) and (value := _VALUE.match(text, position)):
            position, kind = value.end(), "bare" if value["bare"] else "quoted"
            is_long_enough = len(value[kind]) >= _SHORTEST_KEY or _SECRET_NAME.search(name)
            if is_long_enough and not _is_code(name, found["sign"], value["bare"], before):
                yield value.span(kind)


def _is_code(name: str, sign: str, bare: str | None, before: str) -> bool:
    """Without quotes, a word is a value in a settings file, but a variable or a type in code."""
    if bare is None:
        return False
    is_setting = sign != " = " if name.isupper() else sign == "=" and before in ("", "\n")
    if is_setting:
        return bool(_CALL.match(bare)) and bare.endswith(("(", "[", "()"))
    return bool(_WORD.fullmatch(bare) or _CALL.match(bare))
