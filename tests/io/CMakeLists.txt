rondo_add_tests(io sockets.cpp abort.cpp connections.cpp polling.cpp lookups.cpp unix_and_udp.cpp files.cpp signals.cpp
                processes.cpp)

# A process that has threads cannot safely fork, so these tests get a run of their own.
set_tests_properties(io PROPERTIES ENVIRONMENT BOOST_TEST_RUN_FILTERS=!forking)
add_test(NAME io.forking COMMAND io_tests --run_test=forking --report_level=short)
set_tests_properties(io.forking PROPERTIES TIMEOUT 300)
