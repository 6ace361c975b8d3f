find_package(Threads REQUIRED)
find_package(PkgConfig)
find_library(ZYDIS_LIBRARY Zydis)
find_path(ZYDIS_HEADERS Zydis/Zydis.h)
find_library(IBERTY_LIBRARY libiberty.a)
# Debian keeps this header in a folder of its own. Red Hat's binutils-devel does not.
find_path(IBERTY_HEADERS demangle.h PATH_SUFFIXES libiberty)
find_program(PROTOC_C protoc-c)

# One message names all that is missing, by its Debian package.
set(missing)
macro(require found package)
    if(NOT ${found})
        list(APPEND missing ${package})
    endif()
endmacro()

require(PKG_CONFIG_FOUND pkg-config)
require(ZYDIS_LIBRARY libzydis-dev)
require(ZYDIS_HEADERS libzydis-dev)
require(IBERTY_LIBRARY libiberty-dev)
require(IBERTY_HEADERS libiberty-dev)
require(PROTOC_C protobuf-c-compiler)
set(modules libelf libdw libzstd liblzma zlib libdeflate jansson libprotobuf-c)
set(packages libelf-dev libdw-dev libzstd-dev liblzma-dev zlib1g-dev libdeflate-dev libjansson-dev
    libprotobuf-c-dev)
if(PKG_CONFIG_FOUND)
    foreach(module package IN ZIP_LISTS modules packages)
        pkg_check_modules(MODULE_${module} QUIET ${module})
        require(MODULE_${module}_FOUND ${package})
    endforeach()
    pkg_check_modules(HTTP_SERVER QUIET libmicrohttpd) # not linked: see cli/http_library.h
    require(HTTP_SERVER_FOUND libmicrohttpd-dev)
endif()
if(missing)
    list(REMOVE_DUPLICATES missing)
    list(JOIN missing " " missing)
    message(FATAL_ERROR "retread cannot be built without these packages:\n  ${missing}\n"
        "On Debian, this installs all that the build needs:\n  scripts/install-packages build\n")
endif()

# The header has a line such as "#define ZYDIS_VERSION (ZyanU64)0x0004000100000000".
file(STRINGS ${ZYDIS_HEADERS}/Zydis/Zydis.h zydis_version REGEX "^#define ZYDIS_VERSION ")
if(NOT zydis_version MATCHES "0x0004")
    set(found ${ZYDIS_HEADERS})
    unset(ZYDIS_HEADERS CACHE)
    unset(ZYDIS_LIBRARY CACHE)
    message(FATAL_ERROR "retread needs Zydis 4, but ${found} holds another version. "
        "Install Zydis 4, and name its prefix with -DCMAKE_PREFIX_PATH.\n")
endif()

pkg_check_modules(SYSTEM REQUIRED IMPORTED_TARGET ${modules})
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)

add_library(retread_dependencies INTERFACE)
target_include_directories(retread_dependencies SYSTEM INTERFACE ${ZYDIS_HEADERS})
target_link_libraries(retread_dependencies INTERFACE
    ${IBERTY_LIBRARY} ${ZYDIS_LIBRARY} PkgConfig::SYSTEM Threads::Threads m)
# The same, for programs that link the installed static library.
set(RETREAD_STATIC_LINK_FLAGS -liberty -lZydis ${SYSTEM_LDFLAGS} -pthread -lm)
