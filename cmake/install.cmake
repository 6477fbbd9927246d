include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(rondo_package_dir ${CMAKE_INSTALL_DATADIR}/cmake/rondo)
install(TARGETS rondo EXPORT rondo-targets FILE_SET HEADERS)
install(EXPORT rondo-targets NAMESPACE rondo:: DESTINATION ${rondo_package_dir})
