# Defines rondo::http if Boost.URL and OpenSSL are found. The build and the installed package both include this
# file, once rondo::rondo exists.

# A function, so that looking for these does not change the caller's Boost_FOUND or OPENSSL_FOUND.
function(rondo_define_http)
  if(NOT TARGET Boost::url)
    find_package(Boost 1.81 CONFIG QUIET COMPONENTS url)
  endif()
  if(NOT TARGET OpenSSL::SSL)
    find_package(OpenSSL 1.1.1 QUIET)
  endif()
  if(NOT TARGET Boost::url OR NOT TARGET OpenSSL::SSL)
    if(NOT rondo_FIND_QUIETLY)
      message(STATUS "rondo::http is left out: it needs Boost.URL and OpenSSL")
    endif()
    return()
  endif()

  # It is to be visible wherever rondo::rondo is.
  get_target_property(is_installed rondo::rondo IMPORTED)
  if(is_installed)
    add_library(rondo::http INTERFACE IMPORTED)
  else()
    add_library(rondo::http INTERFACE IMPORTED GLOBAL)
  endif()
  target_link_libraries(rondo::http INTERFACE rondo::rondo Boost::url OpenSSL::SSL OpenSSL::Crypto)
endfunction()

if(NOT TARGET rondo::http)
  rondo_define_http()
endif()
