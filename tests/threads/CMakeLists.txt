file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
rondo_add_tests(threads ${sources})
