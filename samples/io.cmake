# The samples of threads and I/O. Node drives their tests.

rondo_add_sample(factorial_worker factorial_worker.cpp)
set(small "20! has 19 digits and starts with 2432902008\n")
set(large "20000! has 77338 digits and starts with 1819206320\n")
rondo_check_sample(factorial_worker
  "${small}${large}${large}${small}the worker was asked 2 times, while the main loop ticked [1-9][0-9]* times")

rondo_add_sample(phase_order phase_order.cpp)
rondo_add_sample(chat chat.cpp)
rondo_add_sample(job_runner job_runner.cpp)
set(driven_samples phase_order chat job_runner)

find_package(OpenSSL QUIET)
find_program(RONDO_REDIS_SERVER redis-server)
if(Boost_VERSION VERSION_LESS 1.84)
  message(STATUS "Leaving out the job_queue sample: Boost.Redis needs Boost 1.84, and this is ${Boost_VERSION}")
elseif(NOT OpenSSL_FOUND)
  message(STATUS "Leaving out the job_queue sample: Boost.Redis needs OpenSSL")
else()
  rondo_add_program(job_queue job_queue.cpp)
  target_link_libraries(job_queue PRIVATE OpenSSL::SSL)
  if(RONDO_REDIS_SERVER)
    list(APPEND driven_samples job_queue)
  else()
    message(STATUS "Leaving out the test of the job_queue sample: redis-server was not found")
  endif()
endif()

find_program(RONDO_NODE node)
if(RONDO_NODE)
  foreach(sample IN LISTS driven_samples)
    add_test(NAME sample.${sample}
             COMMAND ${RONDO_NODE} ${CMAKE_CURRENT_LIST_DIR}/checks/${sample}.js $<TARGET_FILE:${sample}>)
    set_tests_properties(sample.${sample} PROPERTIES TIMEOUT 120
                         ENVIRONMENT_MODIFICATION NODE_PATH=path_list_append:/usr/share/nodejs)  # Debian's ws
  endforeach()
else()
  message(STATUS "Leaving out the tests of these samples, since Node was not found: ${driven_samples}")
endif()
