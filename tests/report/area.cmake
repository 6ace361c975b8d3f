# Nearly all of their time is the browser's, or goes on a gigabyte of trace.
set_tests_properties(report.page report.firefox report.long PROPERTIES LABELS plain-only COST 100)
