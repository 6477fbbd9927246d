# rondo_check_sample(NAME OUTPUT): a test that runs the sample, whose output must match the expression.
function(rondo_check_sample name output)
  add_test(NAME sample.${name} COMMAND ${name})
  set_tests_properties(sample.${name} PROPERTIES PASS_REGULAR_EXPRESSION "^${output}\n$" TIMEOUT 60)
endfunction()

rondo_add_program(hello hello.cpp)
rondo_check_sample(hello
  "script start\nasync1 start\nasync2\npromise1\nscript end\nasync1 end\npromise2\nsetTimeout")

rondo_add_program(asio_service asio_service.cpp)
rondo_check_sample(asio_service "100 requests, 5 backend queries, total 20000")

include(crawler.cmake)
include(io.cmake)
include(ordering.cmake)
