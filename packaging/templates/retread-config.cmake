# Defines retread::retread, the shared library, and retread::static.
include("${CMAKE_CURRENT_LIST_DIR}/retread-targets.cmake")
