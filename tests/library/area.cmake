set_tests_properties(library.shared_library PROPERTIES LABELS plain-only)
