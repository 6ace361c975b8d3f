# They borrow the programs of the tests of call stacks.
set_property(TEST shard.corpus shard.format shard.identity shard.refusals shard.slurm APPEND PROPERTY
    ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support:${CMAKE_CURRENT_SOURCE_DIR}/analysis)
# Nearly all the time of the first is Slurm's. The second starts thousands of processes, which is slow under ASan.
set_tests_properties(shard.slurm shard.identity PROPERTIES LABELS plain-only)
