# This builds with retread, and also alone against an installed one: cmake -B build && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(retread_examples LANGUAGES C)

if(NOT TARGET retread::retread)
    find_package(retread 0.1 REQUIRED)
endif()

foreach(example backtrace hot_functions last_blocks new_edges record_command)
    add_executable(${example} ${example}.c)
    target_link_libraries(${example} PRIVATE retread::retread)
endforeach()

add_executable(record_command_static record_command.c)
target_link_libraries(record_command_static PRIVATE retread::static)
