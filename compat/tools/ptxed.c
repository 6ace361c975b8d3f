/* ptxed: one line for each instruction that ran, and for each event. */
#include "ptxed.h"

#include "base/array.h"
#include "ptxed_processes.h"
#include "sideband.h"
#include "trace_options.h"

#include <stdio.h>

enum { FILTER_UNUSED, FILTER_TRACES, FILTER_STOPS };

struct code_argument {
    const char *text;
    bool is_elf;
};

struct ptxed_settings ptxed_settings;
static const char *trace_argument;
static RT_ARRAY(struct code_argument) code_arguments;
static bool count_all, count_instructions, count_blocks;
static uint64_t cache_limit;
static struct {
    uint32_t use;
    struct retread_address_range range;
} filters[RETREAD_MAX_FILTERS];

static void add_code(const struct tool_option *option, const char *value)
{
    tool_need_memory(RT_PUSH(&code_arguments, (struct code_argument){ value, !strcmp(option->name, "elf") }));
}

static void set_trace(const struct tool_option *option, const char *value)
{
    if (trace_argument)
        tool_misuse("--%s comes twice: ptxed decodes one trace", option->name);
    trace_argument = value;
}

#define FLAG(name, setting, help)                                                                            \
    {                                                                                                        \
        name, NULL, tool_set, &ptxed_settings.setting, help                                                  \
    }
/* clang-format off */
#define FILTER(n)                                                                                            \
    { "filter:addr" #n "_cfg", "N", tool_u32, &filters[n].use,                                               \
      "address range " #n ": 0 unused, 1 traced, 2 stops tracing", FILTER_STOPS },                           \
    { "filter:addr" #n "_a", "ADDRESS", tool_u64, &filters[n].range.first, "its first address" },            \
    { "filter:addr" #n "_b", "ADDRESS", tool_u64, &filters[n].range.last, "its last address" }
/* clang-format on */

static const struct tool_option options[] = {
    { "pt", "FILE[:FROM[-TO]]", set_trace, NULL, "the trace" },
    { "elf", "FILE[:BASE]", add_code, NULL, "an ELF file's code, with its lowest segment at BASE" },
    { "raw", "FILE[:FROM[-TO]]:BASE", add_code, NULL, "bare code at BASE" },
    FLAG("att", att, "use AT&T syntax"),
    FLAG("no-inst", no_text, "show addresses without disassembly"),
    FLAG("raw-insn", show_bytes, "show each instruction's bytes"),
    FLAG("offset", show_offset, "show the offset in the trace"),
    FLAG("time", show_time, "show the TSC before each instruction"),
    FLAG("quiet", quiet, "show only errors and counts"),
    FLAG("verbose", verbose, "show the sections of code that the options load"),
    FLAG("check", check, "check each instruction's length against the disassembler"),
    FLAG("resync-on-error", resync, "after an error, go on at the next address, not the next PSB"),
    FLAG("event:time", event_time, "show the TSC of events"),
    FLAG("event:ip", event_ip, "show their addresses"),
    FLAG("event:tick", ticks, "make an event of each branch at a new time"),
    FLAG("event:iflags", interrupt_flag, "show changes of the interrupt flag"),
    { "stat", NULL, tool_set, &count_all, "count instructions and blocks" },
    { "stat:insn", NULL, tool_set, &count_instructions, "count instructions" },
    { "stat:blocks", NULL, tool_set, &count_blocks, "count blocks" },
    FLAG("insn-decoder", by_instruction, "do not group instructions into blocks"),
    { "block-decoder", NULL, tool_clear, &ptxed_settings.by_instruction, "group them (the default)" },
    FLAG("block:show-blocks", show_blocks, "show where each block starts"),
    FLAG("block:end-on-call", end_on_call, "end blocks at direct calls"),
    FLAG("block:end-on-jump", end_on_jump, "end blocks at direct jumps"),
    FLAG("block:keep-tcal-on-ovf", keep_calibration, "keep the TSC ticks for a cycle at an overflow"),
    FLAG("insn:keep-tcal-on-ovf", keep_calibration, "the same"),
    { "iscache-limit", "BYTES", tool_u64, &cache_limit, "no effect: the kernel pages code in and out" },
    FILTER(0),
    FILTER(1),
    FILTER(2),
    FILTER(3),
    { 0 },
};

static const struct tool ptxed = {
    .description =
        "Prints the instructions and events of a raw Intel PT trace. The code comes from --elf and --raw,\n"
        "where a later one covers an earlier one, or from perf's sideband records.",
    .examples = "  ptxed --pt loop.pt --raw loop.bin:0x1000\n"
                "  ptxed --pt ls.pt --elf /bin/ls:0x555555554000 --cpu 6/85 --att --offset\n"
                "  ptxed --pt cpu0.pt --event:tick --pevent:sample-type 0x6 --pevent:primary cpu0.sb\n",
    .options = { options, cpu_options, clock_options, sideband_options },
};

static void load_code(void)
{
    if (sideband_settings.kcore)
        code_map_elf(&kernel_space, sideband_settings.kcore);
    initial_space = code_copy(&kernel_space);
    RT_EACH (argument, &code_arguments)
        (argument->is_elf ? code_map_elf : code_map_raw)(&initial_space, argument->text);
}

static void print_counts(const struct ptxed_counts *counts)
{
    if (count_all && !count_instructions && !count_blocks) {
        count_instructions = true;
        count_blocks = !ptxed_settings.by_instruction;
    }
    if (count_instructions)
        printf("insn: %lu.\n", counts->instructions);
    if (count_blocks)
        printf("blocks: %lu.\n", counts->blocks);
}

int main(int argc, char **argv)
{
    struct ptxed_counts counts = { 0 };

    tool_start(&ptxed, argc, argv);
    if (!trace_argument)
        tool_misuse("name a trace with --pt FILE");
    for (size_t i = 0; i < RT_COUNT(filters); i++)
        if (filters[i].use == FILTER_TRACES)
            traced_processor.filters[traced_processor.filter_count++] = filters[i].range;

    struct tool_file trace = tool_open_range(trace_argument);
    load_code();
    if (!ptxed_decode(&trace, &counts))
        tool_fail("%s holds no PSB, so it is no raw trace; for perf.data, use 'retread insns'", trace.path);
    print_counts(&counts);
    return tool_finish();
}
