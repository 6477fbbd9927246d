rondo_add_sample(ordering ordering/main.cpp ordering/node.cpp ordering/promises.cpp ordering/timers.cpp)
add_test(NAME sample.ordering COMMAND node ${PROJECT_SOURCE_DIR}/tests/ordering/check_samples.js $<TARGET_FILE:ordering>)

# A slow machine can only drop more than the five frames that fit into the long task.
rondo_add_sample(frames frames.cpp)
add_test(NAME sample.frames COMMAND frames)
set_tests_properties(sample.frames PROPERTIES
                     PASS_REGULAR_EXPRESSION "blocks the loop.*16 frames rendered, ([5-9]|[1-9][0-9]+) dropped\n$")
