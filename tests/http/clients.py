"""usage: clients.py SERVER [TEST...]    Tests serve() with curl, wrk and crowds of connections."""
import contextlib
import email.utils
import os
import re
import resource
import subprocess
import sys
import time
import unittest

from harness import Server, read_response, request, wait_until

PROGRAM = sys.argv.pop(1)
HELLO = (200, b"Hello, World!")


def curl(*args, body=None):
    command = ["curl", "--disable", "--silent", "--show-error", "--noproxy", "*", *args]
    return subprocess.run(command, input=body, stdout=subprocess.PIPE, check=True).stdout


class Clients(unittest.TestCase):
    def setUp(self):
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.server = self.stack.enter_context(Server(PROGRAM))

    def crowd(self, size):
        return [self.stack.enter_context(self.server.connect()) for _ in range(size)]

    def test_curl_reuses_one_connection_even_after_a_500(self):
        urls = [self.server.url + path for path in ("/", "/throw", "/wait")]
        self.assertEqual(curl("--write-out", "|%{http_code} %{num_connects}|", *urls),
                         b"Hello, World!|200 1|Internal Server Error\n|500 0|Hello, World!|200 0|")

    def test_curl_gets_a_type_a_length_and_the_date(self):
        head = curl("--head", self.server.url).decode()
        self.assertIn("Content-Length: 13\r\n", head)
        self.assertIn("Content-Type: text/plain; charset=utf-8\r\n", head)
        date = re.search("Date: (.*)\r", head)[1]
        sent = email.utils.parsedate_to_datetime(date).timestamp()
        self.assertEqual(date, email.utils.formatdate(sent, usegmt=True))
        self.assertAlmostEqual(sent, time.time(), delta=120)

    def test_curl_uploads_arrive_whole_with_a_length_or_in_chunks(self):
        body = os.urandom(6_000_000)
        for upload in (["--data-binary", "@-"], ["--upload-file", "-"]):
            self.assertTrue(curl(*upload, self.server.url + "/echo", body=body) == body)

    def test_curl_is_told_when_its_upload_is_too_large(self):
        for upload in (["--data-binary", "@-"], ["--data-binary", "@-", "--header", "Expect:"], ["--upload-file", "-"]):
            self.assertEqual(curl(*upload, self.server.url + "/echo", body=bytes(9_000_000)), b"Payload Too Large\n")

    def test_wrk_sees_no_errors(self):
        for path, more in (("/", []), ("/wait", []), ("/", ["--header", "Connection: close"])):
            command = ["wrk", "-t1", "-c32", "-d1s", "--timeout", "60s", *more, self.server.url + path]
            report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            self.assertRegex(report, r"\b[1-9]\d* requests in")
            self.assertNotRegex(report, "Socket errors|Non-2xx")

    def test_ten_thousand_connections_hold(self):
        size, room = 10_000, 10_100
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        if most < room:
            self.skipTest(f"the system allows only {most} descriptors")
        for process in (os.getpid(), self.server.process.pid):
            resource.prlimit(process, resource.RLIMIT_NOFILE, (room, most))
        descriptors, memory = self.server.descriptors(), self.server.resident_kib()
        crowd = []
        while len(crowd) < size:  # in batches that fit the listen backlog
            crowd += self.crowd(100)
            self.ask_all(crowd[-100:])
        self.ask_all(crowd)
        self.assertEqual(self.server.descriptors(), descriptors + size)
        print(f"{(self.server.resident_kib() - memory) * 1024 // size} resident bytes a connection")

    def ask_all(self, crowd):
        for connection in crowd:
            connection.sendall(request("/"))
        for connection in crowd:
            self.assertEqual(read_response(connection), HELLO)

    def test_without_descriptors_the_server_waits_and_then_serves_the_backlog(self):
        first = self.crowd(1)
        self.ask_all(first)
        before = resource.prlimit(self.server.process.pid, resource.RLIMIT_NOFILE)
        limit = self.server.descriptors() + 10
        resource.prlimit(self.server.process.pid, resource.RLIMIT_NOFILE, (limit, before[1]))
        crowd = self.crowd(20)
        wait_until(lambda: self.server.descriptors() == limit, "the descriptors ran out")
        cpu = self.server.cpu_seconds()
        time.sleep(1)
        self.assertLess(self.server.cpu_seconds() - cpu, 0.2, "the server spins")
        self.ask_all(first)
        for connection in crowd:
            self.ask_all([connection])
            connection.close()
        self.assertEqual(self.server.counts()["reported"], 1)
        resource.prlimit(self.server.process.pid, resource.RLIMIT_NOFILE, before)


unittest.main()
