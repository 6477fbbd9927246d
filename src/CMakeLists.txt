# rondo::compiled is rondo::rondo with Asio built once, as part of the project that links it.
add_library(rondo_compiled STATIC EXCLUDE_FROM_ALL asio.cpp)
add_library(rondo::compiled ALIAS rondo_compiled)
target_link_libraries(rondo_compiled PUBLIC rondo::rondo)
target_compile_definitions(rondo_compiled PUBLIC BOOST_ASIO_SEPARATE_COMPILATION)
set_target_properties(rondo_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
