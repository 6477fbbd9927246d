# rondo_add_sample(NAME SOURCES...): with rondo::compiled, which builds faster.
function(rondo_add_sample name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE rondo::compiled)
endfunction()

# rondo_check_sample(NAME OUTPUT): a test that runs the sample, whose output must match the expression.
function(rondo_check_sample name output)
  add_test(NAME sample.${name} COMMAND ${name})
  set_tests_properties(sample.${name} PROPERTIES PASS_REGULAR_EXPRESSION "^${output}\n$" TIMEOUT 60)
endfunction()

rondo_add_program(hello hello.cpp)
rondo_check_sample(hello
  "script start\nasync1 start\nasync2\npromise1\nscript end\nasync1 end\npromise2\nsetTimeout")

rondo_add_sample(asio_service asio_service.cpp)
rondo_check_sample(asio_service "100 requests, 5 backend queries, total 20000")

if(TARGET rondo::http)
  rondo_add_sample(crawler crawler.cpp)
  target_link_libraries(crawler PRIVATE rondo::http_compiled)
endif()
include(io.cmake)
include(ordering.cmake)
