#include <retread/sample.h>

#include "base/error.h"
#include "base/search.h"
#include "recording/recording.h"

#include <inttypes.h>

struct retread_sample_reader {
    const struct retread_recording *recording;
    struct retread_sample sample;
    struct rt_file_span span;
    uint64_t call_sites[RT_PERF_RECORD_MAX_SIZE / sizeof(struct perf_branch_entry) + 1];
    uint64_t
        record[RT_PERF_RECORD_MAX_SIZE / sizeof(uint64_t) + 1]; /* words, so that a callchain is aligned */
};

size_t retread_sample_count(const struct retread_recording *recording)
{
    return recording ? recording->samples.count : 0;
}

enum retread_status retread_sample_reader_create(const struct retread_recording *recording,
                                                 struct retread_sample_reader **reader,
                                                 struct retread_error *error)
{
    RT_REQUIRE(recording && reader, error);
    *reader = malloc(sizeof **reader);
    if (!*reader)
        return rt_fail_memory(error);
    (*reader)->recording = recording;
    (*reader)->span = (struct rt_file_span){ 0 };
    return RETREAD_OK;
}

void retread_sample_reader_destroy(struct retread_sample_reader *reader)
{
    if (reader)
        rt_file_span_release(&reader->span);
    free(reader);
}

/* A callchain is runs of addresses, each after a word that says whose they are. */
static void split_callchain(struct retread_sample *sample, struct rt_reader callchain)
{
    const uint64_t *words = (const void *)callchain.bytes;
    struct retread_sample_chain *chain =
        sample->flags & RETREAD_SAMPLE_IN_KERNEL ? &sample->kernel_chain : &sample->user_chain;

    for (size_t i = 0; i < callchain.size / sizeof *words; i++) {
        if (words[i] >= (uint64_t)PERF_CONTEXT_MAX) {
            chain = words[i] == (uint64_t)PERF_CONTEXT_KERNEL ? &sample->kernel_chain
                    : words[i] == (uint64_t)PERF_CONTEXT_USER ? &sample->user_chain
                                                              : NULL;
            chain = chain && !chain->count ? chain : NULL;
        } else if (chain && !chain->count++) {
            chain->addresses = &words[i];
        }
    }
}

/* With --call-graph lbr, the branch stack holds the calls that have not returned, innermost first. */
static void take_call_sites(struct retread_sample_reader *reader, const struct rt_sample_fields *fields)
{
    struct retread_sample *sample = &reader->sample;
    struct rt_reader branches = fields->branches;
    size_t count = 1;

    if (!(fields->attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) || !branches.size ||
        sample->user_chain.count > 1)
        return;
    /* A sample in the kernel may not say where the program was, but the last call says in which function. */
    reader->call_sites[0] = sample->user_chain.count                   ? sample->user_chain.addresses[0]
                            : sample->flags & RETREAD_SAMPLE_IN_KERNEL ? 0
                                                                       : sample->ip;
    while (rt_reader_left(&branches)) {
        uint64_t from = rt_read_u64(&branches), to = rt_read_u64(&branches);
        rt_read_bytes(&branches, sizeof(uint64_t));
        if ((int64_t)from <= 0) /* unused, or the kernel's */
            continue;
        reader->call_sites[0] = reader->call_sites[0] ?: to;
        reader->call_sites[count++] = from;
    }
    if (count > 1) {
        sample->user_chain = (struct retread_sample_chain){ reader->call_sites, count };
        sample->flags |= RETREAD_SAMPLE_CALL_SITES;
    }
}

static void spread_registers(struct retread_sample *sample, struct rt_sample_fields *fields)
{
    if (!fields->register_abi)
        return;
    if (fields->register_abi == PERF_SAMPLE_REGS_ABI_32)
        sample->flags |= RETREAD_SAMPLE_32_BIT;
    sample->known_registers = fields->attr->sample_regs_user & ((1U << RETREAD_SAMPLE_REGISTERS) - 1);
    for (uint32_t left = sample->known_registers; left; left &= left - 1)
        sample->registers[__builtin_ctz(left)] = rt_read_u64(&fields->registers);
}

static void find_trace(const struct retread_recording *recording, struct retread_sample *sample, uint64_t at)
{
    const struct rt_sample_trace *traces = recording->sample_traces.items;
    size_t index = RT_LAST_AT_MOST(traces, recording->sample_traces.count, place, at);

    if (!traces || traces[index].place != at)
        return;
    sample->flags |= RETREAD_SAMPLE_HAS_TRACE;
    sample->stretch = traces[index].stretch;
    sample->trace_end = RT_MIN(traces[index].end, recording->stretches.items[sample->stretch].public.size);
}

static const uint8_t *find_mapped(const struct retread_sample_reader *reader,
                                  const struct rt_sample_place *at)
{
    return rt_file_span_find(&reader->recording->last_span, at->place, at->size)
               ?: rt_file_span_find(&reader->span, at->place, at->size);
}

static enum retread_status fetch_record(struct retread_sample_reader *reader,
                                        const struct rt_sample_place *at, const uint8_t **record,
                                        struct retread_error *error)
{
    const struct rt_store *store = &reader->recording->store;

    *record = find_mapped(reader, at);
    if (!*record)
        rt_file_span_follow(&reader->span, store, at->place, at->size);
    if (*record && !((uintptr_t)*record % sizeof *reader->record))
        return RETREAD_OK;
    *record = (const uint8_t *)reader->record;
    return rt_store_read(store, at->place, reader->record, at->size, error);
}

/* Samples are mostly read in order, and each is far from the last. A stack copy's size is at its end. */
RT_INLINE void prefetch_record(const struct retread_sample_reader *reader, size_t index)
{
    enum { LINE = 64, HEAD = 5 * LINE };

    if (index >= reader->recording->samples.count)
        return;
    const struct rt_sample_place *at = &reader->recording->samples.items[index];
    const uint8_t *record = find_mapped(reader, at);
    if (!record || at->size < HEAD)
        return;
    for (size_t offset = 0; offset < HEAD; offset += LINE)
        __builtin_prefetch(record + offset);
    __builtin_prefetch(record + at->size - 2 * sizeof(uint64_t));
}

enum retread_status retread_sample_read(struct retread_sample_reader *reader, size_t index,
                                        const struct retread_sample **sample, struct retread_error *error)
{
    RT_REQUIRE(reader && sample, error);
    const struct retread_recording *recording = reader->recording;
    if (index >= recording->samples.count)
        return RETREAD_END;

    const struct rt_sample_place *at = &recording->samples.items[index];
    struct perf_event_header header;
    struct rt_sample_fields fields;
    const uint8_t *record;

    RT_TRY(fetch_record(reader, at, &record, error));
    prefetch_record(reader, index + 2);
    memcpy(&header, record, sizeof header);
    struct rt_reader body = rt_reader_of(record + sizeof header, at->size - sizeof header);
    if (!rt_attrs_read_sample_head(&recording->attrs, &body, &fields) ||
        !rt_attrs_read_sample_tail(&body, &fields))
        return rt_fail_at(error, RETREAD_ERR_FORMAT, rt_place_offset(at->place),
                          "%s: offset 0x%" PRIx64 ": the sample is damaged: its fields run past its end",
                          rt_store_file(&recording->store, at->place)->name, rt_place_offset(at->place));

    bool in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    reader->sample = (struct retread_sample){
        .pid = fields.origin.pid,
        .tid = fields.origin.tid,
        .cpu = fields.origin.cpu,
        .flags = in_kernel ? RETREAD_SAMPLE_IN_KERNEL : 0,
        .time = fields.origin.time,
        .period = fields.period,
        .ip = fields.ip,
        .event = fields.attr - recording->attrs.list.items,
        .event_type = fields.attr->type,
        .event_config = { fields.attr->config, fields.attr->config1 },
        .stack = fields.stack.bytes,
        .stack_size = fields.stack.size,
    };
    split_callchain(&reader->sample, fields.callchain);
    take_call_sites(reader, &fields);
    if (fields.attr->config1 == RT_PERF_TRIGGER_CONFIG && header.misc & PERF_RECORD_MISC_EXACT_IP)
        reader->sample.flags |= RETREAD_SAMPLE_HIT_TRIGGER;
    spread_registers(&reader->sample, &fields);
    find_trace(recording, &reader->sample, at->place);
    *sample = &reader->sample;
    return RETREAD_OK;
}
