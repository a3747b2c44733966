"""Tries a proxy's HTTP/3 with aioquic. `clients.rs` runs it, with ADDRESS, PORT and SIZE.

The proxy answers `/` briefly, and `/large` with SIZE patterned bytes.
"""

import random
import select
import socket
import ssl
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from aioquic.h3.connection import ErrorCode, FrameType, H3Connection, encode_frame
from aioquic.h3.events import DataReceived, HeadersReceived
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.quic.events import ConnectionTerminated, HandshakeCompleted, QuicEvent, StreamReset
from aioquic.tls import SessionTicket

HOST = "shop.example.test"
WAIT_LIMIT = 120
SERVER = (sys.argv[1], int(sys.argv[2]))
LARGE = bytes(position % 251 for position in range(int(sys.argv[3])))


@dataclass
class Response:
    """What has come on one stream."""

    status: bytes = b""
    body: bytearray = field(default_factory=bytearray)
    is_whole: bool = False
    reset: int | None = None


class Client:
    """One connection, which loses the share `loss` of its packets in each direction."""

    def __init__(self, loss: float = 0) -> None:
        """Complete the handshake."""
        self.loss = loss
        self.random = random.Random(1)
        self.tickets: list[SessionTicket] = []
        self.responses: defaultdict[int, Response] = defaultdict(Response)
        self.is_connected = False
        self.close_code: int | None = None
        self.move_to("127.0.0.1")
        configuration = QuicConfiguration(
            alpn_protocols=["h3"], server_name=HOST, verify_mode=ssl.CERT_NONE
        )
        self.quic = QuicConnection(
            configuration=configuration, session_ticket_handler=self.tickets.append
        )
        self.quic.connect(SERVER, now=time.monotonic())
        self.http = H3Connection(self.quic)
        self.run_until(lambda: self.is_connected)

    def move_to(self, address: str) -> None:
        """Go on from a new port of `address`."""
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind((address, 0))

    def send(self, path: str, body: bytes = b"", *more: tuple[bytes, bytes]) -> int:
        """Queue a request, and give its stream."""
        stream: int = self.quic.get_next_available_stream_id()
        head = [
            (b":method", b"POST" if body else b"GET"),
            (b":scheme", b"https"),
            (b":authority", HOST.encode()),
            (b":path", path.encode()),
            *more,
        ]
        self.http.send_headers(stream, head, end_stream=not body)
        if body:
            self.http.send_data(stream, body, end_stream=True)
        return stream

    def wait(self, stream: int) -> Response:
        """Give a stream's response once it has ended."""
        response = self.responses[stream]
        self.run_until(lambda: response.is_whole or response.reset is not None)
        return response

    def run_until(self, condition: Callable[[], bool]) -> None:
        """Send and receive packets until `condition` holds."""
        deadline = time.monotonic() + WAIT_LIMIT
        while not condition():
            now = time.monotonic()
            assert now < deadline, "nothing has come"
            assert self.close_code is None, f"closed with {self.close_code}"
            for datagram, _ in self.quic.datagrams_to_send(now):
                if self.random.random() >= self.loss:
                    self.socket.sendto(datagram, SERVER)
            timer = self.quic.get_timer() or deadline
            if select.select([self.socket], [], [], max(0, min(timer, deadline) - now))[0]:
                datagram = self.socket.recv(65536)
                if self.random.random() >= self.loss:
                    self.quic.receive_datagram(datagram, SERVER, time.monotonic())
            if timer <= time.monotonic():
                self.quic.handle_timer(time.monotonic())
            while event := self.quic.next_event():
                self.note(event)

    def note(self, event: QuicEvent) -> None:
        """Record what `event` says."""
        if isinstance(event, HandshakeCompleted):
            self.is_connected = True
        elif isinstance(event, ConnectionTerminated):
            self.close_code = event.error_code
        elif isinstance(event, StreamReset):
            self.responses[event.stream_id].reset = event.error_code
        for part in self.http.handle_event(event):
            if isinstance(part, HeadersReceived):
                self.responses[part.stream_id].status = dict(part.headers)[b":status"]
                self.responses[part.stream_id].is_whole = part.stream_ended
            elif isinstance(part, DataReceived):
                self.responses[part.stream_id].body += part.data
                self.responses[part.stream_id].is_whole = part.stream_ended


def large_bodies_pass_with_and_without_loss() -> None:
    """Upload and download, the second time with 2% of the packets lost."""
    for loss in (0, 0.02):
        client = Client(loss)
        response = client.wait(client.send("/large", LARGE))
        assert response.is_whole and response.body == LARGE, loss


def download_survives_a_change_of_address() -> None:
    """Move in the middle of a response."""
    client = Client()
    stream = client.send("/large")
    client.run_until(lambda: len(client.responses[stream].body) > len(LARGE) // 8)
    client.move_to("127.0.0.2")
    client.quic.change_connection_id()
    client.quic.send_ping(0)
    assert client.wait(stream).body == LARGE


def cancelled_download_leaves_the_connection_usable() -> None:
    """Stop reading a response, and send another request."""
    client = Client()
    stream = client.send("/large")
    client.run_until(lambda: bool(client.responses[stream].body))
    client.quic.stop_stream(stream, ErrorCode.H3_REQUEST_CANCELLED)
    assert client.wait(stream).reset == ErrorCode.H3_REQUEST_CANCELLED
    assert client.wait(client.send("/")).status == b"200"


def tickets_allow_no_early_data() -> None:
    """Check that 0-RTT is not offered."""
    client = Client()
    client.run_until(lambda: bool(client.tickets))
    assert not any(ticket.max_early_data_size for ticket in client.tickets)


def malformed_request_is_reset() -> None:
    """Send a field that only HTTP/1 has."""
    client = Client()
    stream = client.send("/", b"0\r\n\r\n", (b"transfer-encoding", b"chunked"))
    assert client.wait(stream).reset == ErrorCode.H3_MESSAGE_ERROR


def repeated_pseudo_header_is_reset() -> None:
    """Send a second path, which aioquic encodes by QPACK's static table."""
    client = Client()
    stream = client.send("/", b"", (b":path", b"/large"))
    assert client.wait(stream).reset == ErrorCode.H3_MESSAGE_ERROR


def bad_control_frame_closes_the_connection(frame: bytes, code: int) -> None:
    """Send `frame` on the control stream, and expect `code`."""
    client = Client()
    control = client.http._local_control_stream_id
    assert control is not None
    client.quic.send_stream_data(control, frame)
    client.run_until(lambda: client.close_code is not None)
    assert client.close_code == code, (frame, client.close_code)


if __name__ == "__main__":
    large_bodies_pass_with_and_without_loss()
    download_survives_a_change_of_address()
    cancelled_download_leaves_the_connection_usable()
    tickets_allow_no_early_data()
    malformed_request_is_reset()
    repeated_pseudo_header_is_reset()
    for bad_frame, error in [
        (b"\x04\xbf\xff\xff\xff", ErrorCode.H3_EXCESSIVE_LOAD),
        (encode_frame(FrameType.SETTINGS, b""), ErrorCode.H3_FRAME_UNEXPECTED),
        (encode_frame(FrameType.DATA, b"ab"), ErrorCode.H3_FRAME_UNEXPECTED),
        (encode_frame(FrameType.GOAWAY, b"\x00\x01\x3f"), ErrorCode.H3_FRAME_ERROR),
    ]:
        bad_control_frame_closes_the_connection(bad_frame, error)
