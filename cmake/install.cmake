include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/rondo)
install(TARGETS rondo EXPORT rondo-targets FILE_SET HEADERS)
install(EXPORT rondo-targets NAMESPACE rondo:: DESTINATION ${package_dir})
configure_package_config_file(cmake/rondo-config.cmake.in rondo-config.cmake INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(rondo-config-version.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/rondo-config.cmake ${PROJECT_BINARY_DIR}/rondo-config-version.cmake
              cmake/compiled.cmake cmake/optional_targets.cmake src/rondo.cpp src/asio_ssl.cpp
        DESTINATION ${package_dir})

file(RELATIVE_PATH rondo_includes_from_pkgconfig ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/rondo.pc.in rondo.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rondo.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME rondo-${PROJECT_VERSION})
  set(CPACK_SOURCE_IGNORE_FILES /build/ /\\\\.git/)
  include(CPack)
endif()
