#pragma once

// Files, read and written off the loop.

#include <rondo/io/files.hpp>
#include <rondo/rondo.hpp>
