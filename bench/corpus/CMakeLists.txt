add_executable(bench_extract extract.c)
target_link_libraries(bench_extract PRIVATE retread_static)
add_executable(bench_bitmap bitmap.c)
target_link_libraries(bench_bitmap PRIVATE retread_static)
add_executable(bench_rewrite rewrite.c)
target_link_libraries(bench_rewrite PRIVATE retread_internal)

# The peer links the system's libipt, so it is built only where that is installed.
find_library(SYSTEM_LIBIPT ipt)
if(SYSTEM_LIBIPT)
    add_executable(bench_peer peer.c)
    target_link_libraries(bench_peer PRIVATE ${SYSTEM_LIBIPT})
endif()
