rondo_add_program(ordering_runner runner.cpp interpreter.cpp watched.cpp)
set_source_files_properties(runner.cpp PROPERTIES COMPILE_OPTIONS ${rondo_json_options})

foreach(cases rules articles node node10 browser)
  add_test(NAME ordering.${cases} COMMAND ordering_runner --check ${CMAKE_CURRENT_SOURCE_DIR}/cases/${cases}.jsonl)
  add_test(NAME ordering.${cases}.watched
           COMMAND ordering_runner --watched ${CMAKE_CURRENT_SOURCE_DIR}/cases/${cases}.jsonl)
  set_tests_properties(ordering.${cases} ordering.${cases}.watched PROPERTIES LABELS ordering)
endforeach()
