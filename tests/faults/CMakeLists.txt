# A program of its own, since it replaces operator new. Clang's ThreadSanitizer does not allow that.
if(NOT (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_FLAGS MATCHES "sanitize=thread"))
  rondo_add_tests(allocation allocation_test.cpp io_allocation_test.cpp failing_new.cpp)
  set_target_properties(allocation_tests PROPERTIES UNITY_BUILD OFF)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
  target_include_directories(fuzzer PRIVATE ..)
  target_link_libraries(fuzzer PRIVATE rondo::rondo)
  target_compile_options(fuzzer PRIVATE -fsanitize=fuzzer -O1)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
