"""Which network interface gloo listens on.

Left to itself it takes the address of the host's name, which Debian's and Ubuntu's hosts file gives
as 127.0.1.1, where no other node can reach it.
"""

import socket
from ipaddress import ip_address
from typing import Any

from scnet.distributed.launch import LOOPBACK, Placement


def source_address(host: str) -> str:
    """This machine's address on the route to `host`. Connecting a UDP socket sends nothing."""
    family, kind, _, _, target = min(socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM))
    with socket.socket(family, kind) as probe:
        probe.connect(target)
        return probe.getsockname()[0]


def pick_interface(store: Any, placement: Placement) -> str:
    """The one that routes to the meeting's host. All ranks call this, with the meeting's store."""
    store.set(f"scnet/address/{placement.rank}", address := source_address(placement.host))
    # On the first node that host's name is 127.0.1.1 too, so it takes the route to another node.
    for rank in range(placement.size):
        if ip_address(address).is_loopback:
            address = source_address(store.get(f"scnet/address/{rank}").decode())
    if ip_address(address).is_loopback:
        return LOOPBACK
    import psutil  # one machine trains without it

    interfaces = psutil.net_if_addrs().items()
    return next(name for name, own in interfaces if address in (each.address for each in own))
