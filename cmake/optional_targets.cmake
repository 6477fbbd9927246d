# Defines rondo::tls if OpenSSL is found, and rondo::http if Boost.URL is too. The build and the installed package both
# include this file, once rondo::rondo exists.

# rondo_define_interface(NAME LIBRARIES...): a target that is visible wherever rondo::rondo is.
function(rondo_define_interface name)
  get_target_property(is_installed rondo::rondo IMPORTED)
  if(is_installed)
    add_library(${name} INTERFACE IMPORTED)
  else()
    add_library(${name} INTERFACE IMPORTED GLOBAL)
  endif()
  target_link_libraries(${name} INTERFACE ${ARGN})
endfunction()

# A block, so that looking for these does not change the caller's Boost_FOUND or OPENSSL_FOUND.
block()
  if(NOT TARGET OpenSSL::SSL)
    find_package(OpenSSL 3.0 QUIET)
  endif()
  if(NOT TARGET Boost::url)
    find_package(Boost 1.81 CONFIG QUIET COMPONENTS url)
  endif()

  if(TARGET OpenSSL::SSL AND NOT TARGET rondo::tls)
    rondo_define_interface(rondo::tls rondo::rondo OpenSSL::SSL OpenSSL::Crypto)
  endif()
  if(TARGET rondo::tls AND TARGET Boost::url AND NOT TARGET rondo::http)
    rondo_define_interface(rondo::http rondo::tls Boost::url)
  endif()

  if(NOT rondo_FIND_QUIETLY AND NOT TARGET rondo::tls)
    message(STATUS "rondo::tls and rondo::http are left out: they need OpenSSL 3")
  elseif(NOT rondo_FIND_QUIETLY AND NOT TARGET rondo::http)
    message(STATUS "rondo::http is left out: it needs Boost.URL")
  endif()
endblock()
