rondo_add_tests(io sockets.cpp abort.cpp connections.cpp polling.cpp lookups.cpp files_and_signals.cpp)
