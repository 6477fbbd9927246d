#!/usr/bin/env python3
"""Gives an I/O workload its files and its receiver.

usage: io_fixture.py COMMAND... WORKLOAD N     runs one program by hand, as under a profiler
"""

import os
import random
import resource
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from peers import receiver

LARGE_BLOCKS = 1024


def write_small_file(path):
    path.write_text("".join(f"{value:03}\n" for value in range(256)))


def write_large_file(path):
    noise = random.Random(0).randbytes(receiver.BLOCK_BYTES - 8)
    with open(path, "wb") as file:
        for index in range(LARGE_BLOCKS):
            file.write(index.to_bytes(8, "little") + noise)
        file.flush()
        os.fsync(file.fileno())  # so that no write-back runs beside a measurement


def write_certificate(path):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-days", "1", "-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1",
                    "-keyout", path.with_name("key.pem"), "-out", path], check=True, capture_output=True)


WRITERS = {"small": write_small_file, "large": write_large_file, "cert.pem": write_certificate}
FILES = {"file_read": ["small"], "pipeline_plain": ["large"], "pipeline_tls": ["large", "cert.pem"]}
WITH_RECEIVER = {"fan_out", "pipeline_plain", "pipeline_tls"}


def temporary_directory():
    return tempfile.TemporaryDirectory(prefix="rondo-bench-")


def allow_descriptors(count):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(count, hard)), hard))


@contextmanager
def fixture(workload, directory):
    """Yields the environment variables for one run. The files stay in `directory` for the next."""
    for name in FILES.get(workload, []):
        if not (directory / name).exists():
            WRITERS[name](directory / name)
    (directory / "appended").unlink(missing_ok=True)  # a run that failed leaves it
    env = {"BENCH_DIR": str(directory)}
    if workload not in WITH_RECEIVER:
        yield env
        return
    allow_descriptors(2 * receiver.SOCKETS)
    with socket.create_server(("127.0.0.1", 0), backlog=receiver.SOCKETS + 1) as listener:
        env["BENCH_PORT"] = str(listener.getsockname()[1])
        process = subprocess.Popen([sys.executable, receiver.__file__, workload, directory, str(listener.fileno())],
                                   pass_fds=[listener.fileno()])
    with process:
        try:
            os.sched_setaffinity(process.pid, [min(os.sched_getaffinity(0))])
            yield env
        finally:
            process.kill()


def main(command):
    if len(command) < 3:
        sys.exit(__doc__.strip())
    last_core = str(max(os.sched_getaffinity(0)))
    with temporary_directory() as directory, fixture(command[-2], Path(directory)) as env:
        return subprocess.run(["taskset", "-c", last_core, *command], env=os.environ | env).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
