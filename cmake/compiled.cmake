# rondo::compiled is rondo::rondo with Asio and the loop built once, as part of the project that links it.
# The build and the installed package both call this.
function(rondo_define_compiled source_dir)
  add_library(rondo_compiled STATIC EXCLUDE_FROM_ALL ${source_dir}/rondo.cpp)
  add_library(rondo::compiled ALIAS rondo_compiled)
  target_link_libraries(rondo_compiled PUBLIC rondo::rondo)
  target_compile_definitions(rondo_compiled PUBLIC RONDO_COMPILED BOOST_ASIO_SEPARATE_COMPILATION)
  set_target_properties(rondo_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)

  # With it, Asio's TLS has to be built once too. Include http.cmake first.
  if(TARGET rondo::http)
    add_library(rondo_http_compiled STATIC EXCLUDE_FROM_ALL ${source_dir}/asio_ssl.cpp)
    add_library(rondo::http_compiled ALIAS rondo_http_compiled)
    target_link_libraries(rondo_http_compiled PUBLIC rondo::compiled rondo::http)
    set_target_properties(rondo_http_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
endfunction()
