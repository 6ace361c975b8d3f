find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(SYSTEM REQUIRED IMPORTED_TARGET libelf libdw libzstd zlib jansson libprotobuf-c)
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
find_library(IBERTY_LIBRARY libiberty.a REQUIRED)

add_library(retread_dependencies INTERFACE)
target_link_libraries(retread_dependencies INTERFACE
    ${IBERTY_LIBRARY} ${ZYDIS_LIBRARY} PkgConfig::SYSTEM Threads::Threads m)
