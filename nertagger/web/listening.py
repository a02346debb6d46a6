"""The socket of a server, and the names that it answers to."""

import socket
from collections.abc import Collection

from nertagger.errors import UserError
from nertagger.web.guards import is_loopback


class Listener:
    def __init__(self, host: str, port: int, allowed_hosts: Collection[str]) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self.socket = socket.create_server((host, port), family=family, backlog=2048)
        except (OSError, OverflowError) as error:
            reason = getattr(error, "strerror", None) or error
            raise UserError(
                f"cannot listen on {host}, port {port}: {reason}. Change --port or --host."
            ) from None
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = self.socket.getsockname()[:2]
        self.url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        self.is_local = is_loopback(address)
        hosts = allowed_hosts if is_loopback(host) else [host, *allowed_hosts]
        self.hosts = hosts if self.is_local else None
        """As `LocalOnly` takes them."""
