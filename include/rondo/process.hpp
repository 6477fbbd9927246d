#pragma once

// Child processes, and this process's standard input and output.

#include <rondo/process/child.hpp>
#include <rondo/process/standard_streams.hpp>
#include <rondo/stream.hpp>
