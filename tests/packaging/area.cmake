set_tests_properties(packaging.abi packaging.completion packaging.release packaging.skips
    PROPERTIES LABELS plain-only)
# It compiles the whole project.
set_tests_properties(packaging.release PROPERTIES TIMEOUT 1800)
set_tests_properties(packaging.dependencies PROPERTIES LABELS plain-only)
