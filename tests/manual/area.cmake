set_tests_properties(manual.pages manual.commands manual.guide PROPERTIES LABELS plain-only)
