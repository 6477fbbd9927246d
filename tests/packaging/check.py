#!/usr/bin/env python3
"""Checks on the source tree. usage: check.py layers | reference | docs COMPILER... | refused COMPILER..."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HEADERS = sorted(path for path in (ROOT / "include/rondo").rglob("*") if path.is_file())
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# A folder includes only itself and those before it.
LAYERS = ["support", "jobs", "promise", "loop", "interop", "concurrency", "threads", "browser", "stream", "io", "net",
          "fs", "process", "tls", "http", "diagnostics"]
WITHOUT_ASIO = LAYERS[:3]

REFUSALS = {
    "THEN_HANDLER": "a then() handler must take",
    "CATCH_HANDLER": "an error handler must take",
    "CATCH_RESULT": "an error handler must return",
    "FINALLY_HANDLER": "a finally() handler must take",
    "AWAIT_OPERAND": "co_await takes a Task",
}


def layers():
    for header in HEADERS:
        folder = header.relative_to(ROOT / "include/rondo").parts[0]
        if header.parent.name == "rondo":
            continue
        if folder not in LAYERS:
            yield f"{header}: its folder is in no layer"
            continue
        for included in re.findall(r'#include [<"](.+)[>"]', header.read_text()):
            library, _, rest = included.partition("/")
            if library == "rondo" and rest.partition("/")[0] not in LAYERS[:LAYERS.index(folder) + 1]:
                yield f"{header}: includes {included}, which is above it"
            if folder in WITHOUT_ASIO and included.startswith("boost/asio"):
                yield f"{header}: includes {included}, but its layer knows nothing of Asio"


def reference():
    """Each documented declaration at namespace level, outside `detail`, is named in the reference."""
    text = (ROOT / "docs/reference.md").read_text()
    for header in HEADERS:
        public = re.sub(r"namespace (\w+::)*(detail|std) \{.*?\}  // namespace (\w+::)*(detail|std)", "", header.read_text(),
                        flags=re.S)
        pattern = r"^(?!template)(?:(?:enum )?class|struct|concept|using) (?:RONDO_VISIBLE |\[\[\w+\]\] )?(\w+)\b(?!::)|^(?!class )\w[^(=\n]* (\w+)\("
        for names in re.findall(pattern, public, flags=re.M):
            name = names[0] or names[1]
            if not re.search(rf"`[^`\n]*\b{name}\b[^`\n]*`", text):
                yield f"{name}, of {header.name}, is not in docs/reference.md"


class Compiler:
    """Parses <rondo/rondo.hpp> once, for many small files."""

    def __init__(self, command):
        self.folder = tempfile.TemporaryDirectory()
        header = Path(self.folder.name) / "precompiled.hpp"
        header.write_text("#include <rondo/rondo.hpp>\n")
        self.command = [*command, "-std=c++20", f"-I{ROOT}/include"]
        subprocess.run([*self.command, "-x", "c++-header", header, "-o", f"{header}.gch"], check=True)
        self.command += ["-include", header, "-fsyntax-only", "-x", "c++", "-"]

    def errors(self, source, *flags):
        result = subprocess.run([*self.command, *flags], input=source, text=True, capture_output=True)
        return re.findall(r"error: .*", result.stderr) or ["failed"] * bool(result.returncode)


def docs(*command):
    compiler = Compiler(command)
    for page in PAGES:
        text = page.read_text()
        for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.S)):
            if not (page.parent / link).exists():
                yield f"{page.name}: broken link {link}"
        for number, block in enumerate(re.findall(r"```cpp\n(.*?)```", text, flags=re.S), 1):
            for error in compiler.errors(block):
                yield f"{page.name}, example {number}: {error}"


def refused(*command):
    compiler = Compiler(command)
    source = (Path(__file__).parent / "refused.cpp").read_text()
    yield from compiler.errors(source)
    old_boost = subprocess.run([*command, "-std=c++20", "-DBOOST_VERSION_HPP", "-DBOOST_VERSION=107400", "-fsyntax-only",
                                "-x", "c++", ROOT / "include/rondo/support/config.hpp"], text=True, capture_output=True)
    if "rondo needs Boost 1.81" not in old_boost.stderr:
        yield "an old Boost gets no clear message"
    old_gcc = subprocess.run([*command, "-std=c++20", "-U__clang__", "-U__GNUC__", "-D__GNUC__=15", "-E", "-x", "c++",
                              ROOT / "include/rondo/support/config.hpp"], text=True, capture_output=True)
    if "rondo needs GCC 16" not in old_gcc.stderr:
        yield "an old GCC gets no clear message"
    everything = "#include <rondo/net.hpp>\n#include <rondo/trace.hpp>\nint main() { rondo::run([] { return rondo::offload([] {}); }); }"
    strict = subprocess.run([*command, "-std=c++20", f"-I{ROOT}/include", "-DBOOST_ASIO_NO_TS_EXECUTORS", "-fsyntax-only",
                             "-x", "c++", "-"], input=everything, text=True, capture_output=True)
    if strict.returncode:
        yield f"BOOST_ASIO_NO_TS_EXECUTORS does not compile: {strict.stderr[:2000]}"
    for mistake, message in REFUSALS.items():
        errors = compiler.errors(source, f"-D{mistake}")
        if len(errors) != 1 or message not in errors[0]:
            yield f"{mistake}: expected one error with {message!r}, got {errors}"


if __name__ == "__main__":
    check = {"layers": layers, "reference": reference, "docs": docs, "refused": refused}[sys.argv[1]]
    sys.exit("\n".join(check(*sys.argv[2:])) or None)
