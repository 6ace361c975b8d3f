set_tests_properties(library.shared_library library.structure PROPERTIES LABELS plain-only)
