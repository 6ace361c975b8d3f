set_tests_properties(replay.live PROPERTIES LABELS plain-only)
