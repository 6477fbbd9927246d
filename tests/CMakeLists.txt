find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS unit_test_framework)

# Boost.Test's main(), and the precompiled header that every test program shares.
add_library(rondo_test_main STATIC main.cpp)
target_include_directories(rondo_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rondo_test_main PUBLIC rondo::compiled Boost::unit_test_framework)
# This check needs a free descriptor, and some tests use them all up. The ordering runner keeps it.
target_compile_options(rondo_test_main PUBLIC -fno-sanitize=vptr)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # These checks, one for each use of a pointer, triple GCC's build time. The ordering runner keeps them, and
  # so does everything that Clang builds.
  target_compile_options(rondo_test_main PUBLIC -fno-sanitize=null,alignment,pointer-overflow)
  # A false alarm for a lambda in a coroutine of an included file, as each is in a unity build.
  target_compile_options(rondo_test_main PUBLIC -Wno-subobject-linkage)
endif()
target_precompile_headers(rondo_test_main PRIVATE helpers.hpp)

# rondo_add_tests(NAME SOURCES...): one Boost.Test program, NAME_tests, which is one CTest test.
function(rondo_add_tests name)
  add_executable(${name}_tests ${ARGN})
  target_link_libraries(${name}_tests PRIVATE rondo_test_main)
  if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(${name}_tests REUSE_FROM rondo_test_main)
  endif()
  # Files of one suite instantiate mostly the same templates, so they are built together.
  set_target_properties(${name}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_test(NAME ${name} COMMAND ${name}_tests --report_level=short)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
