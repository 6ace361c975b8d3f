# Each targets/NAME.c is the program fuzz/NAME, which scripts/fuzz builds. Any other build only lists the
# sources in compile_commands.json, for clang-tidy.
if(NOT CMOCKA_FOUND)
    return()
endif()
set(tests ${PROJECT_SOURCE_DIR}/tests)

file(GLOB common CONFIGURE_DEPENDS *.c)
add_library(fuzz_common STATIC EXCLUDE_FROM_ALL ${common} ${tests}/flow/agreement.c)
target_include_directories(fuzz_common PUBLIC . ${tests} ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(fuzz_common PUBLIC FUZZ_FIXTURES="${CMAKE_CURRENT_BINARY_DIR}/fixtures")

add_executable(fuzz_flow_seeds EXCLUDE_FROM_ALL
    seeds/flow.c ${tests}/flow/machine.c ${tests}/flow/program.c ${tests}/support/testing.c)
target_include_directories(fuzz_flow_seeds PRIVATE . ${tests})
target_link_libraries(fuzz_flow_seeds PRIVATE retread_internal PkgConfig::CMOCKA)

# See confine.c and assembler.c.
set(redirected open fopen stat access realpath glob crc32_z
    posix_spawn_file_actions_adddup2 posix_spawnp waitpid prlimit)
list(TRANSFORM redirected REPLACE ".+" "--redefine-sym=\\0=confined_\\0")
add_custom_command(OUTPUT libconfined.a DEPENDS retread_static
    COMMAND ${CMAKE_OBJCOPY} ${redirected} $<TARGET_FILE:retread_static> libconfined.a)
add_custom_target(fuzz_library DEPENDS libconfined.a)

file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
foreach(source IN LISTS targets)
    get_filename_component(name ${source} NAME_WE)
    add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${source})
    add_dependencies(fuzz_${name} fuzz_library)
    target_link_libraries(fuzz_${name} PRIVATE -fsanitize=fuzzer
        "-Wl,--start-group" fuzz_common ${CMAKE_CURRENT_BINARY_DIR}/libconfined.a "-Wl,--end-group"
        retread_dependencies PkgConfig::CMOCKA)
    set_target_properties(fuzz_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()

target_sources(fuzz_view PRIVATE ${PROJECT_SOURCE_DIR}/cli/view_guard.c)

# The translator is no part of the library, so its targets take the sources that they test.
set(translator ${PROJECT_SOURCE_DIR}/translator)
target_sources(fuzz_translator PRIVATE translator/copies.c translator/model.c
    ${translator}/arrive.c ${translator}/copy.c ${translator}/instruction.c ${translator}/translate.c)
target_sources(fuzz_seccomp PRIVATE ${translator}/seccomp.c)
target_include_directories(fuzz_translator PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(fuzz_seccomp PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz_seccomp PRIVATE pcap)

# The stand-ins' shared libraries hold a copy of the library each, so their targets take the sources.
set(compat ${PROJECT_SOURCE_DIR}/compat)
file(GLOB sources CONFIGURE_DEPENDS ${compat}/libipt/*.c ${compat}/common/*.c)
target_sources(fuzz_libipt PRIVATE ${sources})
target_include_directories(fuzz_libipt PRIVATE ${compat})
file(GLOB sources CONFIGURE_DEPENDS ${compat}/libsframe/*.c)
target_sources(fuzz_libsframe PRIVATE ${sources})
target_include_directories(fuzz_libsframe PRIVATE ${compat}/include/sframe-2022)

if(CMAKE_C_FLAGS MATCHES fuzzer-no-link)
    set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/flow/fast/chunk_plan.c ${PROJECT_SOURCE_DIR}/src/views/bitmap/bitmap.c
        TARGET_DIRECTORY retread_objects APPEND PROPERTY COMPILE_DEFINITIONS FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)

    # These compare nothing with a magic number, and logging their comparisons takes a third of the time.
    set(quiet src/flow/*.c src/flow/*/*.c src/callstack/*.c src/views/*/*.c src/base/*.c tests/flow/agreement.c)
    list(TRANSFORM quiet PREPEND ${PROJECT_SOURCE_DIR}/)
    file(GLOB quiet ${quiet})
    set_property(SOURCE ${quiet} TARGET_DIRECTORY retread_objects fuzz_common
        APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
endif()
