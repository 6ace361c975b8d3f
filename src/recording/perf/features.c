/* What a perf.data says about the machine and its files: build ids, the CPU and the clock. */
#include "base/text.h"
#include "recording/scan.h"

#include <sys/utsname.h>

enum retread_status rt_scan_build_id(struct rt_scan *scan, uint16_t misc, struct rt_reader *body)
{
    enum { FIELD_SIZE = 24 };
    struct rt_named_build_id entry;

    rt_read_bytes(body, sizeof(uint32_t));
    const uint8_t *field = rt_read_bytes(body, FIELD_SIZE);
    const char *path = rt_read_string(body);
    unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (!path || mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
        return RETREAD_OK;

    size_t size =
        misc & RT_PERF_MISC_BUILD_ID_SIZE ? field[RT_PADDED_BUILD_ID_SIZE] : RT_PADDED_BUILD_ID_SIZE;
    entry.id = rt_build_id_of(field, RT_MIN(size, (size_t)RT_PADDED_BUILD_ID_SIZE));
    entry.path = rt_arena_text(&scan->recording->arena, path, strlen(path));
    return rt_scan_check(scan, entry.path && RT_PUSH(&scan->build_ids, entry));
}

static enum retread_status read_build_ids(struct rt_scan *scan, struct rt_reader *list)
{
    while (!list->failed && rt_reader_left(list)) {
        rt_read_bytes(list, sizeof(uint32_t));
        uint16_t misc = rt_read_u16(list);
        size_t size = rt_read_u16(list) - sizeof(struct perf_event_header);
        const uint8_t *bytes = rt_read_bytes(list, size);
        struct rt_reader entry = rt_reader_of(bytes, bytes ? size : 0);
        RT_TRY(rt_scan_build_id(scan, misc, &entry));
        list->failed |= entry.failed;
    }
    return RETREAD_OK;
}

static const char *read_text(struct rt_reader *body)
{
    rt_read_bytes(body, sizeof(uint32_t));
    return rt_read_string(body) ?: "";
}

/* "GenuineIntel,6,78,3"; some versions write "GenuineIntel-6-4E-3". */
static void read_cpuid(struct retread_processor *processor, const char *text)
{
    static const char vendor[] = "GenuineIntel";
    uint32_t *fields[] = { &processor->family, &processor->model, &processor->stepping };

    if (!rt_starts_with(text, vendor))
        return;
    text += strlen(vendor);
    for (size_t i = 0; i < RT_COUNT(fields) && (*text == ',' || *text == '-'); i++) {
        char *end;
        *fields[i] = (uint32_t)strtoul(text + 1, &end, i && *text == '-' ? 16 : 10);
        text = end;
    }
    processor->errata = retread_errata_of(processor->family, processor->model);
}

enum retread_status rt_scan_feature(struct rt_scan *scan, uint64_t feature, struct rt_reader *body)
{
    struct utsname own;

    if (feature == RT_PERF_FEATURE_BUILD_ID)
        return read_build_ids(scan, body);
    if (feature == RT_PERF_FEATURE_HOSTNAME)
        scan->names_this_host = !uname(&own) && !strcmp(read_text(body), own.nodename);
    if (feature == RT_PERF_FEATURE_OSRELEASE)
        scan->names_this_kernel = !uname(&own) && !strcmp(read_text(body), own.release);
    if (feature == RT_PERF_FEATURE_CPUID)
        read_cpuid(&scan->recording->processor, read_text(body));
    if (feature == RT_PERF_FEATURE_CPUDESC && rt_starts_with(read_text(body), RT_PERF_EMULATOR))
        scan->recording->flags |= RETREAD_RECORDING_EMULATED;
    return RETREAD_OK;
}

static void set_clock(struct retread_processor *processor, uint64_t shift, uint64_t mult, uint64_t zero)
{
    if (!mult)
        return;
    processor->time_shift = (uint32_t)shift;
    processor->time_mult = (uint32_t)mult;
    processor->time_zero = zero;
}

void rt_scan_time_conversion(struct rt_scan *scan, struct rt_reader *body)
{
    uint64_t shift = rt_read_u64(body), mult = rt_read_u64(body), zero = rt_read_u64(body);
    if (!body->failed)
        set_clock(&scan->recording->processor, shift, mult, zero);
}

enum retread_status rt_scan_trace_info(struct rt_scan *scan, uint64_t place, struct rt_reader *body)
{
    uint32_t type = (uint32_t)rt_read_u64(body);
    if (body->failed)
        return RETREAD_OK;
    if (type != RT_PERF_AUXTRACE_INTEL_PT) {
        scan->has_other_trace = true;
        return rt_scan_warn(scan, RETREAD_ERR_UNSUPPORTED, place,
                            "the hardware trace is not Intel PT (perf's kind %u), and is ignored; record "
                            "with -e intel_pt//",
                            type);
    }
    size_t size = RT_MIN(rt_reader_left(body), sizeof scan->info);
    memcpy(&scan->info, body->bytes + body->position, size);
    rt_read_bytes(body, size);
    scan->has_info = true;

    size_t length = RT_MIN(rt_reader_left(body), scan->info.filter_length);
    scan->filter = rt_arena_text(&scan->recording->arena, (const char *)body->bytes + body->position, length);
    return rt_scan_check(scan, scan->filter);
}

void rt_scan_describe_processor(struct rt_scan *scan)
{
    struct retread_recording *recording = scan->recording;
    struct retread_processor *processor = &recording->processor;
    const struct rt_perf_pt_info *info = &scan->info;

    if (!scan->has_info)
        return;
    set_clock(processor, info->time_shift, info->time_mult, info->time_zero);
    processor->tsc_ctc_numerator = (uint32_t)info->tsc_ctc_numerator;
    processor->tsc_ctc_denominator = (uint32_t)info->tsc_ctc_denominator;
    processor->nominal_ratio = (uint8_t)info->nominal_ratio;
    RT_EACH (attr, &recording->attrs.list) {
        if (attr->type == PERF_TYPE_SOFTWARE && attr->config1 == RT_PERF_EMULATOR_CONFIG)
            recording->flags |= RETREAD_RECORDING_EMULATED;
        if (attr->type != info->pmu_type)
            continue;
        if (info->mtc_period_bits)
            processor->mtc_period =
                (attr->config & info->mtc_period_bits) >> __builtin_ctzll(info->mtc_period_bits) & 0xf;
        scan->has_tsc |= (attr->config & info->tsc_bit) != 0;
        recording->counts_cycles |= (attr->config & info->cyc_bit) != 0;
        if (!attr->exclude_kernel)
            recording->flags |= RETREAD_RECORDING_KERNEL;
    }
}
