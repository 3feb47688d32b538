"""How public an address is. No server may send us to one that is less public than itself."""

import ipaddress
import socket
from enum import IntEnum

import trio

from inspector.system.url import Url

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Reach(IntEnum):
    RESERVED = 0
    LOOPBACK = 1
    PRIVATE = 2
    PUBLIC = 3

    @classmethod
    def of(cls, text: str) -> "Reach":
        address = ipaddress.ip_address(text.partition("%")[0])
        if isinstance(address, ipaddress.IPv6Address):
            address = _embedded_in(address) or address

        if address.is_link_local or address.is_unspecified or address.is_multicast:
            return cls.RESERVED
        if address.is_loopback:
            return cls.LOOPBACK
        return cls.PUBLIC if address.is_global else cls.PRIVATE


def _embedded_in(address: ipaddress.IPv6Address) -> ipaddress.IPv4Address | None:
    if address in _NAT64:
        return ipaddress.IPv4Address(int(address) % 2**32)
    return address.ipv4_mapped or address.sixtofour


async def addresses_of(url: Url) -> list[str]:
    """Empty if the name is not found. A proxy may still find it."""
    try:
        found = await trio.socket.getaddrinfo(url.host, url.port, type=socket.SOCK_STREAM)
    except OSError:
        return []
    return list(dict.fromkeys(str(each[4][0]) for each in found))


async def reach_behind_a_proxy(server: Url) -> Reach | None:
    """The connection does not show it, so the name must. None if only the proxy knows the name."""
    addresses = await addresses_of(server)
    if not addresses:
        return None
    # Loopback never goes through a proxy, whatever a name says.
    return max(Reach.PRIVATE, *map(Reach.of, addresses))
