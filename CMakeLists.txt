cmake_minimum_required(VERSION 3.20)
project(retread VERSION 0.1.0 LANGUAGES C DESCRIPTION "A flight recorder for Linux programs")

option(RETREAD_TESTS "Build the tests, where cmocka and libipt are installed" ON)
option(RETREAD_WERROR "Treat compiler warnings as errors" OFF)
set(RETREAD_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=: address,undefined or thread")

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(src)
add_subdirectory(cli)

file(GLOB parts CONFIGURE_DEPENDS
    translator/CMakeLists.txt compat/*/CMakeLists.txt examples/CMakeLists.txt fuzz/CMakeLists.txt
    bench/*/CMakeLists.txt)
foreach(part IN LISTS parts)
    get_filename_component(folder ${part} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
add_subdirectory(packaging)

if(RETREAD_TESTS AND CMOCKA_FOUND AND TARGET compat_libipt)
    enable_testing()
    add_subdirectory(tests)
endif()
