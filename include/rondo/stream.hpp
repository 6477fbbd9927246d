#pragma once

// Streams of bytes, and the ways to join them to each other, to generators and to Asio.

#include <rondo/io/asio_transport.hpp>
#include <rondo/rondo.hpp>
#include <rondo/stream/as_asio.hpp>
#include <rondo/stream/generator_transport.hpp>
#include <rondo/stream/pipeline.hpp>
#include <rondo/stream/stream_pair.hpp>
