#pragma once

#include <cstdint>

// The parts of Beast that rondo uses. In Boost 1.81 they need the header above, and do not include it.
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/rfc7230.hpp>
#include <boost/beast/http/string_body.hpp>
