"""Keeps a server under load, with aborted handlers and dropped connections, and checks that its memory and
descriptors stay flat."""
import argparse
import contextlib
import socket
import struct
import time

from harness import Server, read_response, request, wait_until

TIME_LIMIT_MS = 1000
ALLOWED_GROWTH_KIB = 1024
UPLOAD = b"PUT /echo HTTP/1.1\r\nHost: test\r\nContent-Length: 20000\r\n\r\n" + bytes(20000)
ANSWERED = [(request("/"), 200)] * 20 + [(request("/wait"), 200), (UPLOAD, 200), (request("/throw"), 500),
                                         (request("/time-out"), 500), (b"nonsense\r\n\r\n", 400)]
DROPPED = [b"", b"GET / HT", UPLOAD[:9000], request("/hang"), request("/bytes?n=100000"), request("/") * 10]
STALLED = [b"", b"GET / HT", UPLOAD[:9000]]


def one_round(server, number):
    with server.connect() as connection:
        # A pause of this process can outlast the server's time limit.
        with contextlib.suppress(ConnectionError):
            for message, status in ANSWERED:
                connection.sendall(message)
                assert read_response(connection)[0] in (status, 408), message
    for message in DROPPED:
        with server.connect() as connection, contextlib.suppress(ConnectionError):
            connection.sendall(message)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", number % 2, 0))


def load(server, seconds, rate, stalled):
    """Rounds at `rate` a second, beside a few connections that are left to the server's time limits."""
    start, rounds, next_stall = time.monotonic(), 0, 0
    while (elapsed := time.monotonic() - start) < seconds or rounds < 50:
        if elapsed >= next_stall:
            next_stall = elapsed + 1
            for message in STALLED:
                stalled.append(server.connect())
                stalled[-1].sendall(message)
            while len(stalled) > 5 * len(STALLED):
                stalled.pop(0).close()
        one_round(server, rounds)
        rounds += 1
        time.sleep(max(0, start + rounds / rate - time.monotonic()))
    return rounds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", help="the program http_test_server")
    parser.add_argument("seconds", type=float)
    parser.add_argument("--rate", type=float, default=100, help="rounds a second, of 7 connections and about 35 requests")
    options = parser.parse_args()
    with Server(options.server, str(TIME_LIMIT_MS)) as server:
        descriptors, stalled, memory, rounds = server.descriptors(), [], [], 0
        for share in [0.4] + [0.2] * 3:  # the first part is the warm-up
            rounds += load(server, options.seconds * share, options.rate, stalled)
            memory.append(server.resident_kib())
        wait_until(lambda: server.descriptors() == descriptors, "the server had dropped every connection")
        counts = server.counts()
        print(f"{rounds} rounds, {counts}, resident KiB {memory}, {descriptors} descriptors before and after")
        assert counts["aborted"] > rounds and counts["reported"] > rounds, "the faults did not reach the server"
        assert max(memory) - memory[0] <= ALLOWED_GROWTH_KIB, "the server's memory grew"


main()
