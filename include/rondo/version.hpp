#pragma once

// The build reads the project's version from these lines.
#define RONDO_VERSION_MAJOR 0
#define RONDO_VERSION_MINOR 1
#define RONDO_VERSION_PATCH 0

/// 0.1.0 is 100, and 1.2.3 is 10203.
#define RONDO_VERSION ((RONDO_VERSION_MAJOR * 10000) + (RONDO_VERSION_MINOR * 100) + RONDO_VERSION_PATCH)
