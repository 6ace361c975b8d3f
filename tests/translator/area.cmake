# The translator is built without sanitizers, and these spend their time in other programs.
set_tests_properties(translator.real_programs translator.stepping translator.unnoticed
    PROPERTIES LABELS plain-only)
