rondo_add_program(hello hello.cpp)
