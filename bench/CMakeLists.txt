file(GLOB sources CONFIGURE_DEPENDS rondo/*.cpp)
rondo_add_program(rondo_bench ${sources})
set_target_properties(rondo_bench PROPERTIES EXCLUDE_FROM_ALL ON)
target_include_directories(rondo_bench PRIVATE .)
target_compile_options(rondo_bench PRIVATE $<$<CONFIG:Release>:-O3>)  # as the peers are built

rondo_add_program(scaling EXCLUDE_FROM_ALL scaling.cpp)
