// What rondo::compiled builds once: the loop, and Asio's own functions.
#include <boost/asio/impl/src.hpp>
#include <rondo/loop/loop_core.ipp>
#include <rondo/loop/teardown.ipp>
#include <rondo/loop/visitors.ipp>
