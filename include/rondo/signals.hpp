#pragma once

// Waiting for SIGINT, SIGTERM and other signals.

#include <rondo/io/signal_wait.hpp>
#include <rondo/rondo.hpp>
