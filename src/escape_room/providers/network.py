"""The route to a server: direct, or through the proxy that the environment names."""

import ipaddress
import os
import socket
import ssl
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

if TYPE_CHECKING:
    import aiohttp

T = TypeVar("T")
PROBE_INTERVAL = (
    60  # seconds of silence on a connection, after which the system shows that it is still wanted
)


@cache
def on_this_machine(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: str) -> str | None:
    """A proxy cannot reach this machine's own servers, so they are always called directly."""
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or on_this_machine(url) or parts.hostname == "0.0.0.0" or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def host_of(url: str) -> str:
    """The host and port, without any password."""
    return urlsplit(url).netloc.rpartition("@")[2]


def http_client(make: Callable[..., T], proxy: str | None) -> T:
    """An SDK's httpx client on aiohttp, which takes our route and our sessions."""
    file, folder = os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None
    verify = ssl.create_default_context(cafile=file, capath=folder) if file or folder else True
    client: Any = make(follow_redirects=False, trust_env=False, proxy=proxy, verify=verify)
    for transport in (
        client._transport,
        *client._mounts.values(),
    ):  # it has no public way to set a socket option
        transport.client = partial(session, transport.ssl_context)
    return cast(T, client)


def session(context: ssl.SSLContext | bool = True) -> "aiohttp.ClientSession":
    """Its connections send keep-alive probes. Routers drop one that is silent while a model thinks for minutes."""
    import aiohttp

    connector = aiohttp.TCPConnector(
        limit=0, ssl=context, keepalive_timeout=5, socket_factory=_probing_socket
    )
    return aiohttp.ClientSession(connector=connector)


def _probing_socket(address: "aiohttp.AddrInfoType") -> socket.socket:
    family, kind, protocol, *_ = address
    made = socket.socket(family, kind, protocol)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in (
        "TCP_KEEPIDLE",
        "TCP_KEEPALIVE",
        "TCP_KEEPINTVL",
    ):  # the first two are Linux's and macOS's names
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), PROBE_INTERVAL)
    return made
