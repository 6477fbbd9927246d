"""Runs the program built from server.cpp, and measures it through /proc."""
import http.client
import os
import socket
import subprocess
import time
from pathlib import Path


def request(target, more=""):
    return f"GET {target} HTTP/1.1\r\nHost: test\r\n{more}\r\n".encode()


def wait_until(condition, what):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)


def read_response(connection):
    """The status and body of the next response on a socket."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


class Server:
    """A context manager. On the way out the server must close gracefully, which lets sanitizers report."""

    def __init__(self, program, *args):
        # AddressSanitizer holds freed memory back, which would look like growth.
        sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"
        self.process = subprocess.Popen([program, *args], stdout=subprocess.PIPE,
                                        env=os.environ | {"ASAN_OPTIONS": sanitizer})
        with self.process.stdout as output:
            self.port = int(output.readline())
        self.url = f"http://127.0.0.1:{self.port}"
        self.proc = Path(f"/proc/{self.process.pid}")

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        try:
            if not error:
                self.get("/quit")
                assert self.process.wait(60) == 0, "the server failed"
        finally:
            self.process.kill()
            self.process.wait()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def get(self, target):
        with self.connect() as connection:
            connection.sendall(request(target))
            return read_response(connection)

    def counts(self):
        return dict(zip(["handled", "aborted", "reported"], map(int, self.get("/counts")[1].split())))

    def descriptors(self):
        return len(os.listdir(self.proc / "fd"))

    def resident_kib(self):
        return int((self.proc / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") // 1024

    def cpu_seconds(self):
        fields = (self.proc / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
