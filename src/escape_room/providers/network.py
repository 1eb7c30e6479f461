"""The route to a server: direct, or through the proxy that the environment names."""

import ipaddress
import os
import ssl
from functools import cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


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


def client_options(proxy: str | None) -> dict[str, Any]:
    """For an httpx client that takes our route. It then ignores the environment's certificates too."""
    file, folder = os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None
    verify = ssl.create_default_context(cafile=file, capath=folder) if file or folder else True
    return {"follow_redirects": False, "trust_env": False, "proxy": proxy, "verify": verify}
