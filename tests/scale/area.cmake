# A sanitizer reserves more memory than the caps allow.
set_tests_properties(scale.absurd scale.long scale.shapes PROPERTIES LABELS plain-only)
