# The library holds the translator, which translator/CMakeLists.txt builds.
set(translator_image ${PROJECT_BINARY_DIR}/translator/image.bin)
set_source_files_properties(${translator_image} PROPERTIES GENERATED ON)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/inject.c PROPERTIES
    COMPILE_DEFINITIONS "RT_TRANSLATOR_IMAGE=\"${translator_image}\"" OBJECT_DEPENDS ${translator_image})
