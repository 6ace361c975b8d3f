# Nearly all of its time is the browser's.
set_tests_properties(report.page PROPERTIES LABELS plain-only)
