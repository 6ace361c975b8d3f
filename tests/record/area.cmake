# Nearly all of its time is perf's.
set_tests_properties(record.python PROPERTIES LABELS plain-only)
