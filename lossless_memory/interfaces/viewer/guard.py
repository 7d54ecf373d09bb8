"""Who may see and act: the HTTP API's policy, and what a browser needs on top of it."""

import hmac
import secrets

from starlette.requests import Request

from lossless_memory.interfaces.http.auth import Policy, Refusal

COOKIE = "lossless_memory_token"
HEADERS = {
    # No script runs, nothing is loaded from elsewhere, and no other page may frame or read these.
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",  # With "no-referrer", our own forms would send no Origin.
    "Cache-Control": "no-store",  # What is forgotten must not live on in the browser's cache.
}


class Guard:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.form_key = secrets.token_urlsafe()
        """Sent with each of our forms. Another site cannot read it, and so cannot post one."""

    def refusal(self, request: Request) -> Refusal | None:
        headers = dict(request.headers)
        # A browser cannot send a bearer token, so it comes in the first address, then in a cookie.
        token = request.query_params.get("token") or request.cookies.get(COOKIE)
        if token:
            headers["authorization"] = f"Bearer {token}"
        address = str((request.scope.get("server") or [""])[0])
        refusal = self.policy.refusal("/", headers, address, writes=request.method == "POST")
        if refusal and refusal.status == 401:
            return Refusal(401, "The token is missing or wrong. Open the address that ui printed.")
        if request.method == "POST" and headers.get("sec-fetch-site", "") in _OTHER_SITES:
            return refusal or Refusal(403, "This form came from another site, and was not used.")
        return refusal

    def sent_by_us(self, form_key: str) -> bool:
        return hmac.compare_digest(form_key.encode(), self.form_key.encode())


_OTHER_SITES = ("cross-site", "same-site")
