set_tests_properties(manual.pages manual.commands PROPERTIES LABELS plain-only)
