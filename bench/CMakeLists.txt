file(GLOB sources CONFIGURE_DEPENDS rondo/*.cpp)
list(FILTER sources EXCLUDE REGEX "/http_server.cpp$")
rondo_add_program(rondo_bench ${sources})
set_target_properties(rondo_bench PROPERTIES EXCLUDE_FROM_ALL ON)
target_include_directories(rondo_bench PRIVATE .)
target_compile_options(rondo_bench PRIVATE $<$<CONFIG:Release>:-O3>)  # as the peers are built

rondo_add_program(scaling EXCLUDE_FROM_ALL scaling.cpp)

if(TARGET rondo::http)
  target_sources(rondo_bench PRIVATE rondo/http_server.cpp)
  target_link_libraries(rondo_bench PRIVATE rondo::http)
  target_compile_definitions(rondo_bench PRIVATE RONDO_BENCH_HTTP)
endif()

if(TARGET rondo::tls)
  target_link_libraries(rondo_bench PRIVATE rondo::tls)
  target_compile_definitions(rondo_bench PRIVATE RONDO_BENCH_TLS)
endif()
