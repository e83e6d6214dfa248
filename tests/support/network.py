"""The suite may talk only to this machine."""

import ipaddress


class OutsideAddress(RuntimeError):
    pass


def refuse_outside_addresses(event, arguments):
    """An audit hook: Python calls it before it connects or looks a name up."""
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host and host != "localhost" and not _is_loopback(host):
        raise OutsideAddress(f"A test tried to reach {host}.")


def _is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
