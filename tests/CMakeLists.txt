# Each AREA/test_NAME.c (cmocka) and AREA/test_NAME.py (unittest) is the test AREA.NAME. The other C files
# of an area, and those of support/, are linked into its tests. AREA/area.cmake may adjust its targets.
# A test with "threads" in its name also runs under ThreadSanitizer.
find_program(PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH)
find_program(PYTHON python3 REQUIRED)
set(RETREAD_SHARED ${PROJECT_SOURCE_DIR}/../shared CACHE PATH "Outside test material")
set(RETREAD_TEST_CACHE ${PROJECT_BINARY_DIR}/test-cache CACHE PATH "Recordings and tools that tests fetch")

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC retread_internal PkgConfig::CMOCKA)

set(environment
    RETREAD_BUILD=${PROJECT_BINARY_DIR} RETREAD_SOURCE=${PROJECT_SOURCE_DIR} RETREAD_SHARED=${RETREAD_SHARED}
    RETREAD_TEST_CACHE=${RETREAD_TEST_CACHE} RETREAD_SANITIZE=${RETREAD_SANITIZE}
    PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support PYTHONDONTWRITEBYTECODE=1 DEBUGINFOD_URLS=)

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c */test_*.py)
foreach(test IN LISTS tests)
    string(REGEX MATCH "^(.+)/test_(.+)\\.(c|py)$" matched ${test})
    set(area ${CMAKE_MATCH_1})
    set(name ${area}.${CMAKE_MATCH_2})
    if(CMAKE_MATCH_3 STREQUAL "py")
        add_test(NAME ${name} COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/${test} -v)
    else()
        file(GLOB helpers CONFIGURE_DEPENDS ${area}/*.c)
        list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")
        add_executable(${name} ${test})
        if(helpers AND NOT TARGET ${area}.helpers)
            add_library(${area}.helpers STATIC ${helpers})
            target_link_libraries(${area}.helpers PUBLIC test_support)
        endif()
        target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:${area}.helpers> test_support)
        add_test(NAME ${name} COMMAND ${name})
    endif()
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()

# CTest starts the costly tests first, and in a new build it does not know which they are.
set_tests_properties(flow.threads memory.allocations packaging.release probe.guest scale.absurd scale.long
    scale.shapes shard.identity PROPERTIES COST 100)

file(GLOB adjustments CONFIGURE_DEPENDS */area.cmake)
foreach(adjustment IN LISTS adjustments)
    include(${adjustment})
endforeach()
include(extra.cmake)
