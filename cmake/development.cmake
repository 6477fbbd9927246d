# Settings and helpers for rondo's own programs. Nothing here reaches a project that uses rondo.

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set_target_properties(rondo PROPERTIES VERIFY_INTERFACE_HEADER_SETS ON)

set(warnings -Wall -Wextra -Wpedantic)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND warnings -Wno-tsan) # about Asio's fences, which ThreadSanitizer ignores
else()
  list(APPEND warnings -Wno-c2y-extensions) # about the __COUNTER__ of Boost.Test's macros
  list(APPEND warnings -Wno-deprecated-declarations) # Clang gives it inside Beast 1.81; GCC still checks rondo
endif()
add_compile_options(${warnings})
foreach(earlier_target rondo_compiled rondo_tls_compiled)
  if(TARGET ${earlier_target})
    target_compile_options(${earlier_target} PRIVATE ${warnings})
  endif()
endforeach()

# For a file that includes <boost/json/src.hpp>. Up to Boost 1.91 that reads an object in the arguments of the placement
# new that replaces it, and GCC drops the stores before.
set(rondo_json_options $<$<CXX_COMPILER_ID:GNU>:-flifetime-dse=1>)

# rondo_add_program(NAME SOURCES...): a program that uses rondo the plain, header-only way.
function(rondo_add_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE rondo::rondo)
endfunction()
