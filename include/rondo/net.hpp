#pragma once

// TCP and Unix sockets, UDP and name lookups.

#include <rondo/net/connect.hpp>
#include <rondo/net/listener.hpp>
#include <rondo/net/udp.hpp>
#include <rondo/stream.hpp>
