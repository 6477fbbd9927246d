# A program of its own, since it replaces operator new.
rondo_add_tests(allocation allocation_test.cpp failing_new.cpp)
set_target_properties(allocation_tests PROPERTIES UNITY_BUILD OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # Clang's ThreadSanitizer has an operator new that cannot be replaced.
  if(CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
    target_link_options(allocation_tests PRIVATE -fno-sanitize-link-c++-runtime)
  endif()

  add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
  target_include_directories(fuzzer PRIVATE ..)
  target_link_libraries(fuzzer PRIVATE rondo::rondo)
  target_compile_options(fuzzer PRIVATE -fsanitize=fuzzer -O1)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
