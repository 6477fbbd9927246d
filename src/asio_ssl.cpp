// Asio's TLS functions, built once for rondo::http_compiled.
#include <boost/asio/ssl/impl/src.hpp>
