add_executable(image.describe image/tools/describe.c)
target_link_libraries(image.describe PRIVATE retread_static)

# The C tests read this library, and never load it.
add_custom_command(OUTPUT image.sample.so DEPENDS image/programs/sample.c
    COMMAND ${CMAKE_C_COMPILER} -O2 -g -fPIC -shared -Wl,--build-id -o image.sample.so
            ${CMAKE_CURRENT_SOURCE_DIR}/image/programs/sample.c)
add_custom_target(image.sample DEPENDS image.sample.so)
foreach(test image.binaries image.threads)
    add_dependencies(${test} image.sample)
    target_compile_definitions(${test} PRIVATE SAMPLE="${CMAKE_CURRENT_BINARY_DIR}/image.sample.so")
endforeach()
