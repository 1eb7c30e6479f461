"""Reach a server, directly or through the proxy that the environment names."""

import ipaddress
import os
import socket
import ssl
from collections.abc import Callable
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

PROBE_INTERVAL = 60  # seconds of silence on a connection before a keep-alive probe


@cache
def on_this_machine(url: str) -> bool:
    """Return whether a URL names a loopback address."""
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: str) -> str | None:
    """Return the proxy for a URL, if any. This machine's own servers are always called directly."""
    parts = urlsplit(url)
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or on_this_machine(url) or parts.hostname == "0.0.0.0" or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def host_of(url: str) -> str:
    """Return a URL's host and port, without any password."""
    return urlsplit(url).netloc.rpartition("@")[2]


def http_client(make: Callable[..., Any], proxy: str | None) -> Any:
    """Make an SDK's httpx client on aiohttp, with our proxy and our sessions."""
    file = os.environ.get("SSL_CERT_FILE") or None
    folder = os.environ.get("SSL_CERT_DIR") or None
    verify = ssl.create_default_context(cafile=file, capath=folder) if file or folder else True
    client = make(follow_redirects=False, trust_env=False, proxy=proxy, verify=verify)
    # There is no public way to set a socket option.
    for transport in (client._transport, *client._mounts.values()):
        transport.client = partial(session, transport.ssl_context)
    return client


def session(context: ssl.SSLContext | bool = True) -> Any:
    """Make a session that sends keep-alive probes. Routers drop a connection that is silent for minutes."""
    import aiohttp

    connector = aiohttp.TCPConnector(limit=0, ssl=context, keepalive_timeout=5, socket_factory=_probing)
    return aiohttp.ClientSession(connector=connector)


def _probing(address: tuple[Any, ...]) -> socket.socket:
    family, kind, protocol, *_ = address
    made = socket.socket(family, kind, protocol)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # the second is macOS's for the first
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), PROBE_INTERVAL)
    return made
