"""Secrets that are known by their shape: a vendor's prefix, a PEM block, a URL or a header."""

import re
from collections.abc import Iterator
from itertools import chain

from lossless_memory.messages.redaction.values import Secret, Strength, strength
from lossless_memory.text.patterns import lazy_re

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
_VENDOR_KEY = lazy_re(
    f"{_START}(?:{'|'.join(f'(?P<{kind}>{pattern})' for kind, pattern in _VENDORS.items())})",
    re.ASCII,
)
# Every vendor's key lies inside such a run, and runs are far quicker to find.
_LONG_RUN = lazy_re(r"[\w.+/:=-]{16,}", re.ASCII)
_PRIVATE_KEY = lazy_re(
    r"-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).){16,20000}-----END [A-Z\d ]{0,50}-----"
    r"|(?:(?:\s|\\[nr]|\d{1,6}[→\t]){1,20}[A-Za-z\d+/=]{16,})+)",  # Output is often cut short.
    re.DOTALL,
)
_URL_PASSWORD = lazy_re(r"://[^\s/:@\"']{0,200}+:([^\s/\"'\\]{1,200})@(?=[\w\[])")
# Base64 has slashes, and people paste it unescaped. A port and a path start with a number.
_URL_KEY = lazy_re(r"://[\w.-]{0,200}+:(?!\d++/)([A-Za-z\d+/]{20,200}+={0,2})@(?=[\w\[])")
_ORACLE_LOGIN = lazy_re(r"(?:sqlplus|expdp|impdp) (?:-\w++ )*+\w{1,40}+/([^\s/@]{1,100}+)@")
_BEARER = lazy_re(r"(?:Bearer|bearer|BEARER) ([\w.~+/|-]{12,}+=*)")


def find(text: str) -> Iterator[Secret]:
    if "-----BEGIN " in text:
        for found in _PRIVATE_KEY.finditer(text):
            yield Secret(*found.span(), "private-key")
    for run in _LONG_RUN.finditer(text):
        for found in _VENDOR_KEY.finditer(text, *run.span()):
            yield Secret(*found.span(), str(found.lastgroup))
    for found in chain(_URL_PASSWORD.finditer(text), _ORACLE_LOGIN.finditer(text)):
        if strength(found[1]) >= Strength.WORD:
            yield Secret(*found.span(1))
    for found in chain(_URL_KEY.finditer(text), _BEARER.finditer(text)):
        if strength(found[1]) >= Strength.PASSWORD:
            yield Secret(*found.span(1))
