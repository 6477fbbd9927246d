# A project outside the checkout. WAY says how it gets rondo, FROM where, and TARGET what it links.
cmake_minimum_required(VERSION 4.4)
project(consumer CXX)

if(WAY STREQUAL "find_package")
  find_package(rondo 0.1 CONFIG REQUIRED PATHS ${FROM} NO_DEFAULT_PATH)
elseif(WAY STREQUAL "fetch")
  include(FetchContent)
  FetchContent_Declare(rondo GIT_REPOSITORY ${FROM} GIT_TAG main)
  FetchContent_MakeAvailable(rondo)
else()
  add_subdirectory(${FROM} rondo)
endif()

if(TARGET ordering_runner)
  message(FATAL_ERROR "rondo's tests have leaked into a project that uses it")
endif()

add_executable(app app.cpp)
target_link_libraries(app PRIVATE ${TARGET})
