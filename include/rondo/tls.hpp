#pragma once

// TLS over any stream. Link `rondo::tls`.

#include <rondo/net.hpp>
#include <rondo/tls/handshake.hpp>
