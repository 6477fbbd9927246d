rondo_add_tests(io sockets.cpp connections.cpp polling.cpp lookups.cpp files_and_signals.cpp)
# As one translation unit, the files share the cost of instantiating Asio and rondo.
set_target_properties(io_tests PROPERTIES UNITY_BUILD ON)
