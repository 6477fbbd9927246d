#pragma once

// Waiting for SIGINT, SIGTERM and other signals.

#include <rondo/process/signals.hpp>
#include <rondo/rondo.hpp>
