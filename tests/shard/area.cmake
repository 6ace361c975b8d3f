# They borrow the programs of the tests of call stacks.
set_property(TEST shard.corpus shard.format shard.identity shard.refusals shard.slurm APPEND PROPERTY
    ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support:${CMAKE_CURRENT_SOURCE_DIR}/analysis)
# Nearly all of its time is Slurm's.
set_tests_properties(shard.slurm shard.identity PROPERTIES LABELS plain-only)
