# `scripts/test` runs the core tests, which need only the packages of scripts/packages/build.txt and core.txt.
# The tests that match these patterns need more, or take long. They get the label "extra", for `scripts/test all`.
set(extra_tests
    # Other compilers, linkers and languages.
    "analysis\\.(detours|latency|switches|views)" "image\\.(debug_data|decoding|finding|symbols)"
    "pgo\\.optimizers" "sframe\\.(binutils|command|libsframe|stacks|stepping)" "symbolize\\.functions"
    "translator\\.(real_programs|unnoticed)"
    # Large programs: a browser, a debugger, an emulator, a cluster, and the tools for packages and manuals.
    "report\\.(page|firefox|long)" "timeline\\.formats" "libipt\\.gdb" "probe\\.(guest|lttng)" "shard\\.slurm"
    "packaging\\..*" "manual\\.(guide|pages)" "replay\\..*"
    # With ../shared, they record its workloads under QEMU.
    ".*\\.corpus" "ptt\\.recordings" "recording\\.(bundles|raw)"
    # Slow.
    "scale\\..*" "memory\\.allocations" "shard\\.identity" "record\\.(mock_pmu|python)"
    "translator\\.stepping")

get_directory_property(names TESTS)
foreach(name IN LISTS names)
    foreach(pattern IN LISTS extra_tests)
        if(name MATCHES "^${pattern}$")
            set_property(TEST ${name} APPEND PROPERTY LABELS extra)
        endif()
    endforeach()
endforeach()
