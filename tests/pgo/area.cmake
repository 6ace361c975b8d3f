# Nearly all of its time is that of the compilers and of BOLT.
set_tests_properties(pgo.optimizers PROPERTIES LABELS plain-only)
