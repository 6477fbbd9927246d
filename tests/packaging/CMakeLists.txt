# These tests run a compiler themselves, and do not depend on the preset.
get_target_property(boost_include Boost::headers INTERFACE_INCLUDE_DIRECTORIES)
set(check ${CMAKE_CURRENT_SOURCE_DIR}/check.py)

foreach(subject layers reference)
  add_test(NAME source.${subject} COMMAND ${check} ${subject})
endforeach()

foreach(subject docs refused)
  add_test(NAME packaging.${subject} COMMAND ${check} ${subject} ${CMAKE_CXX_COMPILER} -I${boost_include})
  set_tests_properties(packaging.${subject} PROPERTIES LABELS packaging)
endforeach()

foreach(way moved_install archive fetch_content subdirectory pkg_config include_path)
  add_test(NAME packaging.${way} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/consume.sh ${way} ${PROJECT_SOURCE_DIR})
  set_tests_properties(packaging.${way} PROPERTIES LABELS packaging
    ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};BOOST_DIR=${Boost_DIR};BOOST_INCLUDE=${boost_include}")
endforeach()

foreach(library first_library second_library)
  add_library(${library} SHARED EXCLUDE_FROM_ALL shared_library.cpp)
  target_compile_definitions(${library} PRIVATE LIBRARY=${library})
  target_link_libraries(${library} PRIVATE rondo::rondo)
  set_target_properties(${library} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endforeach()
add_executable(shared_libraries EXCLUDE_FROM_ALL shared_libraries.cpp)
target_link_libraries(shared_libraries PRIVATE rondo::rondo first_library second_library)
add_test(NAME packaging.shared_libraries COMMAND shared_libraries)
set_tests_properties(packaging.shared_libraries PROPERTIES LABELS packaging)
