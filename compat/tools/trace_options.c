#include "trace_options.h"

#include "packet/packet.h"

#include <cpuid.h>

struct retread_processor traced_processor = { .size = sizeof traced_processor };
static bool cpu_is_named;

static bool read_own_cpu(uint64_t numbers[static 3])
{
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(0, &eax, &ebx, &ecx, &edx) || ebx != signature_INTEL_ebx ||
        !__get_cpuid(1, &eax, &ebx, &ecx, &edx))
        return false;

    unsigned family = eax >> 8 & 15;
    numbers[0] = family == 15 ? family + (eax >> 20 & 0xff) : family;
    numbers[1] = (eax >> 4 & 15) | (eax >> 12 & 0xf0);
    numbers[2] = eax & 15;
    return true;
}

static bool read_cpu(const char *text, uint64_t numbers[static 3])
{
    for (int i = 0; i < 3; i++) {
        if (!tool_read_number(&text, &numbers[i]) || numbers[i] > (i ? UINT8_MAX : UINT16_MAX))
            return false;
        if (*text++ != '/')
            return i && !text[-1];
    }
    return false;
}

static void set_cpu(const struct tool_option *option, const char *value)
{
    uint64_t numbers[3] = { 0 };

    if (!strcmp(value, "none"))
        cpu_is_named = false;
    else if (!strcmp(value, "auto"))
        cpu_is_named = read_own_cpu(numbers);
    else if (read_cpu(value, numbers))
        cpu_is_named = true;
    else
        tool_misuse("--%s '%s': expected FAMILY/MODEL[/STEPPING], auto or none", option->name, value);
    traced_processor.family = numbers[0];
    traced_processor.model = numbers[1];
    traced_processor.stepping = numbers[2];
    traced_processor.errata = retread_errata_of(numbers[0], numbers[1]);
}

bool cpu_is_unknown(void)
{
    return cpu_is_named && !traced_processor.errata;
}

uint64_t psb_after_error(const struct tool_file *trace, uint64_t last_psb, uint64_t offset)
{
    uint64_t overlap = RT_MIN(offset, RT_PSB_SIZE - 1);
    return rt_psb_next(trace->bytes, trace->size, RT_MAX(last_psb + 1, offset - overlap));
}

const struct tool_option cpu_options[] = {
    { "cpu", "F/M[/S]|auto|none", set_cpu, NULL,
      "the processor's family, model and stepping, for its errata" },
    { 0 },
};

const struct tool_option clock_options[] = {
    { "mtc-freq", "N", tool_u32, &traced_processor.mtc_period, "the MTC period, as in IA32_RTIT_CTL", 15 },
    { "nom-freq", "N", tool_u32, &traced_processor.nominal_ratio, "the nominal core:bus ratio", UINT8_MAX },
    { "cpuid-0x15.eax", "N", tool_u32, &traced_processor.tsc_ctc_denominator, "so many crystal ticks..." },
    { "cpuid-0x15.ebx", "N", tool_u32, &traced_processor.tsc_ctc_numerator, "...last so many TSC ticks" },
    { 0 },
};
