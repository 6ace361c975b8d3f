find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(SYSTEM REQUIRED IMPORTED_TARGET libelf libdw libzstd zlib jansson libprotobuf-c)
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
find_library(IBERTY_LIBRARY libiberty.a REQUIRED)
# The shared libarchive loads libxml2 and ICU, which would add milliseconds to every command.
find_library(ARCHIVE_LIBRARY libarchive.a REQUIRED)

add_library(retread_dependencies INTERFACE)
target_link_libraries(retread_dependencies INTERFACE
    ${ARCHIVE_LIBRARY} ${IBERTY_LIBRARY} ${ZYDIS_LIBRARY} PkgConfig::SYSTEM Threads::Threads m)
