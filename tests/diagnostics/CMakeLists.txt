rondo_add_tests(diagnostics async_stack_test.cpp reports_test.cpp testing_test.cpp timeline_test.cpp watching_test.cpp)
target_compile_options(diagnostics_tests PRIVATE ${rondo_json_options})
