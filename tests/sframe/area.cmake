# These load our libraries into programs that are built without a sanitizer.
set_tests_properties(sframe.libsframe sframe.stepping PROPERTIES LABELS plain-only)
