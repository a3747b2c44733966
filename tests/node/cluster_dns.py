"""The cluster's DNS, which knows only the addresses in `NAMES`."""

import socket
import struct
import threading

NAMES: dict[str, str] = {}
HEADER = struct.Struct("!6H")
TYPE_A = b"\0\1"
FOUND, NO_SUCH_NAME = 0x8580, 0x8583


def serve(address: str) -> None:
    """Answer on port 53 for as long as this process runs."""
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((address, 53))

    def answer_all() -> None:
        while True:
            query, sender = server.recvfrom(4096)
            server.sendto(_answer(query), sender)

    threading.Thread(target=answer_all, daemon=True).start()


def _answer(query: bytes) -> bytes:
    labels, at = [], HEADER.size
    while length := query[at]:
        labels.append(query[at + 1 : at + 1 + length].decode().lower())
        at += 1 + length
    address, record = NAMES.get(".".join(labels)), b""
    if address and query[at + 1 : at + 3] == TYPE_A:
        record = struct.pack("!3HIH", 0xC000 | HEADER.size, 1, 1, 5, 4) + socket.inet_aton(address)
    flags = FOUND if address else NO_SUCH_NAME
    header = HEADER.pack(HEADER.unpack_from(query)[0], flags, 1, bool(record), 0, 0)
    return header + query[HEADER.size : at + 5] + record
