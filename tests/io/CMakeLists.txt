rondo_add_tests(io sockets.cpp abort.cpp connections.cpp polling.cpp lookups.cpp unix_and_udp.cpp files.cpp signals.cpp
                processes.cpp)
