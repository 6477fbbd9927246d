rondo_add_tests(diagnostics testing_test.cpp)
