"""The far end of fan_out and pipeline_*. It checks every byte, in a process whose CPU time is not counted.

The sender's first connection is plain TCP and carries only the reports, a number on each line.
"""

import socket
import ssl
import sys
from pathlib import Path

SOCKETS = 1000
MESSAGES_PER_TURN = 8
BLOCK_BYTES = 1 << 20


def line(i):
    return b"%03d the quick brown fox jumps over dogs\n" % (i & 255)


def fill(connection, buffer):
    """Returns False if the stream ended before the buffer was full."""
    rest = memoryview(buffer)
    while rest:
        size = connection.recv_into(rest)
        if not size:
            return False
        rest = rest[size:]
    return True


def receive_turns(listener):
    """Yields, after each turn, how many messages arrived intact and in order."""
    connections = [listener.accept()[0] for _ in range(SOCKETS)]
    # Once the first and the last have their messages the turn is over, so the sender need not wake us for the rest.
    connections.insert(0, connections.pop())
    expected = b"".join(map(line, range(MESSAGES_PER_TURN)))
    buffer = bytearray(len(expected))
    while True:
        intact = 0
        for connection in connections:
            if not fill(connection, buffer):
                return
            intact += MESSAGES_PER_TURN * (buffer == expected)
        yield intact


def receive_files(listener, directory, context=None):
    """Yields, after each connection, how many blocks matched the file's, or 0 if anything followed them."""
    received, expected = bytearray(BLOCK_BYTES), bytearray(BLOCK_BYTES)
    while True:
        connection = listener.accept()[0]
        if context:
            connection = context.wrap_socket(connection, server_side=True)
        intact = 0
        with connection, open(directory / "large", "rb") as file:
            while file.readinto(expected) and fill(connection, received):
                intact += received == expected
            if connection.recv(1):
                intact = 0
        yield intact


def main(workload, directory, descriptor):
    listener = socket.socket(fileno=descriptor)
    sender = listener.accept()[0]
    sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if workload == "fan_out":
        reports = receive_turns(listener)
    elif workload == "pipeline_plain":
        reports = receive_files(listener, directory)
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(directory / "cert.pem", directory / "key.pem")
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.num_tickets = 0  # a sender that closes with a ticket unread would reset the connection
        reports = receive_files(listener, directory, context)
    for report in reports:
        sender.sendall(b"%d\n" % report)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
