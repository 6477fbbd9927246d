// Asio's own functions, built once for rondo::compiled.
#include <boost/asio/impl/src.hpp>
