rondo_add_tests(io sockets.cpp connections.cpp polling.cpp lookups.cpp files_and_signals.cpp)
