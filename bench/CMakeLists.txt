file(GLOB sources CONFIGURE_DEPENDS rondo/*.cpp)
rondo_add_program(rondo_bench ${sources})
target_include_directories(rondo_bench PRIVATE .)
target_compile_options(rondo_bench PRIVATE $<$<CONFIG:Release>:-O3>)  # as the peers are built
