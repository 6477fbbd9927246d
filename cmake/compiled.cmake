# rondo::compiled is rondo::rondo with Asio and the loop built once, as part of the project that links it.
# The build and the installed package both call this.
function(rondo_define_compiled source_dir)
  add_library(rondo_compiled STATIC EXCLUDE_FROM_ALL ${source_dir}/rondo.cpp)
  add_library(rondo::compiled ALIAS rondo_compiled)
  target_link_libraries(rondo_compiled PUBLIC rondo::rondo)
  target_compile_definitions(rondo_compiled PUBLIC RONDO_COMPILED BOOST_ASIO_SEPARATE_COMPILATION)
  set_target_properties(rondo_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)

  # With it, Asio's TLS has to be built once too. Include optional_targets.cmake first.
  if(TARGET rondo::tls)
    add_library(rondo_tls_compiled STATIC EXCLUDE_FROM_ALL ${source_dir}/asio_ssl.cpp)
    add_library(rondo::tls_compiled ALIAS rondo_tls_compiled)
    target_link_libraries(rondo_tls_compiled PUBLIC rondo::compiled rondo::tls)
    set_target_properties(rondo_tls_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
  if(TARGET rondo::http)
    add_library(rondo_http_compiled INTERFACE)
    add_library(rondo::http_compiled ALIAS rondo_http_compiled)
    target_link_libraries(rondo_http_compiled INTERFACE rondo::tls_compiled rondo::http)
  endif()
endfunction()
