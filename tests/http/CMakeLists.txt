if(NOT TARGET rondo::http)
  message(STATUS "The HTTP tests are left out: they need Boost.URL and OpenSSL")
  return()
endif()

find_program(RONDO_NODE NAMES node nodejs REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# Beast is slow to compile, so these are built as one translation unit. They run with Node's servers up.
add_executable(http_tests message_tests.cpp serve_tests.cpp serve_fault_tests.cpp fetch_tests.cpp)
target_link_libraries(http_tests PRIVATE rondo_test_main rondo::http_compiled)
set_target_properties(http_tests PROPERTIES UNITY_BUILD ON)
add_test(NAME http COMMAND ${RONDO_NODE} ${CMAKE_CURRENT_SOURCE_DIR}/with_node_servers.js $<TARGET_FILE:http_tests>
                           --report_level=short)

add_executable(http_test_server server.cpp)
target_link_libraries(http_test_server PRIVATE rondo::http_compiled)
# UBSan's check of dynamic types needs a pipe, so it raises false alarms once descriptors have run out.
foreach(part http_test_server rondo_compiled rondo_tls_compiled)
  target_compile_options(${part} PRIVATE -fno-sanitize=vptr)
endforeach()
add_test(NAME http_clients COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/clients.py
                                   $<TARGET_FILE:http_test_server>)
add_test(NAME http_soak COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/soak.py
                                $<TARGET_FILE:http_test_server> 5)

add_test(NAME sample.crawler COMMAND ${RONDO_NODE} ${CMAKE_CURRENT_SOURCE_DIR}/crawler.js $<TARGET_FILE:crawler>)
set_tests_properties(http http_clients http_soak sample.crawler PROPERTIES TIMEOUT 300)
