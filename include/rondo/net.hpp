#pragma once

// TCP servers and clients.

#include <rondo/io/listener.hpp>
#include <rondo/rondo.hpp>
