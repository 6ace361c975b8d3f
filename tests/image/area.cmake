add_executable(image.describe image/tools/describe.c)
target_link_libraries(image.describe PRIVATE retread_static)
