# Nearly all of its time is perf's.
set_tests_properties(record.python PROPERTIES LABELS plain-only)
# A sanitizer reserves more addresses than the limit allows.
set_tests_properties(record.limits PROPERTIES LABELS plain-only)
# Nearly all of its time is perf's too.
set_tests_properties(record.mock_pmu PROPERTIES LABELS plain-only)
