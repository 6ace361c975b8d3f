# Each NAME.proto of a view gives NAME.pb-c.h to the library.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/views)
file(MAKE_DIRECTORY ${generated})
target_include_directories(retread_objects SYSTEM PRIVATE ${generated})

file(GLOB schemas CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*/*.proto)
foreach(schema IN LISTS schemas)
    cmake_path(GET schema STEM name)
    cmake_path(GET schema PARENT_PATH folder)
    add_custom_command(OUTPUT ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h
        COMMAND ${PROTOC_C} --c_out=${generated} --proto_path=${folder} ${schema}
        DEPENDS ${schema})
    target_sources(retread_objects PRIVATE ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h)
endforeach()
