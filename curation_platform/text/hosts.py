"""One spelling of a host, so that documents and link graphs join."""

from functools import lru_cache

import ada_url


def host_of(url: str | None) -> str | None:
    """Lower case and punycode, with no port, trailing dot or leading `www.`. None if there is no host."""
    # Many URLs share what comes before the path, so that is parsed once.
    return _parse("/".join(url.split("/", 3)[:3])) if url else None


def named_host(name: str) -> str | None:
    """The same for a bare host, which may have a port, or a URL."""
    return host_of(name if "://" in name else f"http://{name}")


def page_of(url: str) -> str | None:
    """One spelling of a page: its host, then its path and query, with no scheme, fragment or closing slash."""
    try:
        parsed = ada_url.URL(url if "://" in url else f"http://{url}")
    except ValueError:
        return None
    return (host := host_of(parsed.href)) and f"{host}/{parsed.pathname.strip('/')}{parsed.search}"


@lru_cache(maxsize=1 << 16)
def _parse(origin: str) -> str | None:
    try:
        host = ada_url.URL(origin).hostname
    except ValueError:
        return None
    return host.removesuffix(".").removeprefix("www.") or None
