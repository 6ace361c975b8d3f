# Each driver links its peer, so it is built only where that is installed.
find_library(BINUTILS_SFRAME_LIBRARY sframe)
find_path(BINUTILS_SFRAME_HEADERS sframe-api.h)
if(BINUTILS_SFRAME_LIBRARY AND BINUTILS_SFRAME_HEADERS)
    add_executable(bench_sframe_lookup lookup.c)
    target_link_libraries(bench_sframe_lookup PRIVATE retread_shared ${BINUTILS_SFRAME_LIBRARY})
endif()

pkg_check_modules(LIBUNWIND QUIET IMPORTED_TARGET libunwind)
if(LIBUNWIND_FOUND)
    add_executable(bench_sframe_backtrace backtrace.c)
    target_link_libraries(bench_sframe_backtrace PRIVATE retread_shared PkgConfig::LIBUNWIND)
endif()
