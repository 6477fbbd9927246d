if(NOT TARGET rondo::tls)
  message(STATUS "The stream tests are left out: they need OpenSSL")
  return()
endif()

rondo_add_tests(stream conformance.cpp property.cpp adapters.cpp tls.cpp)
target_link_libraries(stream_tests PRIVATE rondo::tls_compiled)
