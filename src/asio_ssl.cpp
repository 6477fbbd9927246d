// Asio's TLS functions, built once for rondo::tls_compiled.
#include <boost/asio/ssl/impl/src.hpp>
