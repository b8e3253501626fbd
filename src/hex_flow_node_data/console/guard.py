"""Who may use the console: only its own page, and beyond loopback only with the token."""

import hmac
import ipaddress
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",  # another site may not embed a frame as an image
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def new_token() -> str:
    return secrets.token_urlsafe(16)


def guard(token: str | None) -> Middleware:
    """Without a token, the Host must be loopback, which a name that was made to resolve here is not."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            host = request.url.host
        except ValueError:
            raise web.HTTPBadRequest(text="The Host header is not valid.") from None
        if token is None and not is_loopback(host):
            raise web.HTTPForbidden(text="This console answers only at localhost; --host opens it to others.")
        own_origins = [f"{scheme}://{request.host}" for scheme in ("http", "https")]
        if request.headers.get("Origin", own_origins[0]) not in own_origins:
            raise web.HTTPForbidden(text="This console answers only its own page.")
        if token is not None:
            _require_token(request, token)
        # A form on another site cannot send JSON, whatever its browser says of the origin.
        if request.method == "POST" and request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="The body must be application/json.")
        return await handler(request)

    return check


def _require_token(request: web.Request, token: str) -> None:
    """The printed address trades its token for a cookie, so that addresses which people copy later hold none."""
    cookie = f"console-{request.url.port}"  # a browser shares cookies between the ports of a host
    offered = request.query.get("token", request.cookies.get(cookie, ""))
    if not hmac.compare_digest(offered.encode(errors="replace"), token.encode()):
        raise web.HTTPUnauthorized(text="Open the address that the console printed, with its token.")
    if "token" in request.query and request.path == "/":
        onward = web.HTTPSeeOther("./")
        onward.set_cookie(cookie, token, httponly=True, samesite="Lax")
        raise onward


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-cache")
