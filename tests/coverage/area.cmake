# It reads its own lines.
target_compile_options(coverage.library PRIVATE -g)
