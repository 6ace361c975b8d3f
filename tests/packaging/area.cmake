set_tests_properties(packaging.abi packaging.completion packaging.release packaging.skips
    PROPERTIES LABELS plain-only)
# It compiles the whole project. Its cost makes it start first, also where CTest has no history.
set_tests_properties(packaging.release PROPERTIES COST 100 TIMEOUT 1800)
