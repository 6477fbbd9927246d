if(TARGET rondo::http)
  rondo_add_program(crawler crawler.cpp)
  target_link_libraries(crawler PRIVATE rondo::http)
endif()
