#pragma once

// An HTTP/1.1 client and server, on Beast, Boost.URL and OpenSSL. Link rondo::http.

#include <rondo/rondo.hpp>
// The rest comes after the check of the language and Boost versions.
#include <rondo/http/fetch.hpp>
#include <rondo/http/serve.hpp>
#include <rondo/http/serve_per_core.hpp>
