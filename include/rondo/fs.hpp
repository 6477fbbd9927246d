#pragma once

// Files, read and written without blocking the loop.

#include <rondo/fs/files.hpp>
#include <rondo/stream.hpp>
