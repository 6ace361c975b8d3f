#include "recording/perf/attrs.h"

enum {
    WORD = sizeof(uint64_t),
    BRANCH_ENTRY_SIZE = 3 * WORD,
    ORIGIN_FIELDS = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                    PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER,
    /* These are newer than some of the kernel headers that we build with. */
    FORMAT_LOST = 1 << 4,
    BRANCH_COUNTERS = 1 << 19,
};

static const struct rt_origin unknown_origin = { .pid = -1, .tid = -1, .cpu = -1 };

bool rt_attrs_add(struct rt_attrs *attrs, const uint8_t *attr, size_t size)
{
    struct perf_event_attr ours = { 0 };
    memcpy(&ours, attr, RT_MIN(size, sizeof ours));
    return RT_PUSH(&attrs->list, ours);
}

bool rt_attrs_add_id(struct rt_attrs *attrs, uint64_t id)
{
    uint64_t *index = rt_map_insert(&attrs->index_of_id, id);
    if (index)
        *index = attrs->list.count - 1;
    return index;
}

void rt_attrs_release(struct rt_attrs *attrs)
{
    RT_RELEASE(&attrs->list);
    rt_map_release(&attrs->index_of_id);
}

static size_t size_of_fields(uint64_t fields)
{
    size_t size = 0;
    for (; fields; fields &= fields - 1)
        size += WORD;
    return size;
}

/* Records that perf makes up itself have the id 0, and the layout of the first event. */
static const struct perf_event_attr *attr_by_id_at(const struct rt_attrs *attrs, const struct rt_reader *body,
                                                   size_t position)
{
    struct rt_reader id = *body;
    if (attrs->list.count == 1 || !rt_reader_seek(&id, position))
        return attrs->list.items;
    const uint64_t *index = rt_map_find(&attrs->index_of_id, rt_read_u64(&id));
    return &attrs->list.items[index ? *index : 0];
}

static uint64_t read_if(struct rt_reader *body, uint64_t present)
{
    return present ? rt_read_u64(body) : 0;
}

static void read_thread_and_time(struct rt_reader *body, uint64_t fields, struct rt_origin *origin)
{
    if (fields & PERF_SAMPLE_TID) {
        origin->pid = (int32_t)rt_read_u32(body);
        origin->tid = (int32_t)rt_read_u32(body);
    }
    origin->time = read_if(body, fields & PERF_SAMPLE_TIME);
    if (origin->time == UINT64_MAX)
        origin->time = 0;
}

static void read_id_and_cpu(struct rt_reader *body, uint64_t fields, struct rt_origin *origin)
{
    if (fields & PERF_SAMPLE_ID)
        origin->id = rt_read_u64(body);
    read_if(body, fields & PERF_SAMPLE_STREAM_ID);
    if (fields & PERF_SAMPLE_CPU)
        origin->cpu = (int32_t)rt_read_u64(body);
}

struct rt_origin rt_attrs_take_origin(const struct rt_attrs *attrs, struct rt_reader *body)
{
    struct rt_origin origin = unknown_origin;
    const struct perf_event_attr *attr = attrs->list.items;

    if (!attrs->list.count || !attr->sample_id_all)
        return origin;
    if (attr->sample_type & PERF_SAMPLE_IDENTIFIER)
        attr = attr_by_id_at(attrs, body, body->size - WORD);

    size_t size = size_of_fields(attr->sample_type & ORIGIN_FIELDS);
    body->failed |= size > rt_reader_left(body);
    if (body->failed)
        return origin;
    body->size -= size;

    struct rt_reader end = rt_reader_of(body->bytes + body->size, size);
    read_thread_and_time(&end, attr->sample_type, &origin);
    read_id_and_cpu(&end, attr->sample_type, &origin);
    if (attr->sample_type & PERF_SAMPLE_IDENTIFIER)
        origin.id = rt_read_u64(&end);
    return origin;
}

static const struct perf_event_attr *attr_of_sample(const struct rt_attrs *attrs,
                                                    const struct rt_reader *body)
{
    enum { BEFORE_ID = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR };
    uint64_t fields = attrs->list.items->sample_type;

    if (fields & PERF_SAMPLE_IDENTIFIER)
        return attr_by_id_at(attrs, body, 0);
    if (fields & PERF_SAMPLE_ID)
        return attr_by_id_at(attrs, body, size_of_fields(fields & BEFORE_ID));
    return attrs->list.items;
}

bool rt_attrs_read_sample_head(const struct rt_attrs *attrs, struct rt_reader *body,
                               struct rt_sample_fields *sample)
{
    if (!attrs->list.count)
        return false;
    *sample = (struct rt_sample_fields){ .attr = attr_of_sample(attrs, body), .origin = unknown_origin };

    uint64_t fields = sample->attr->sample_type;
    sample->origin.id = read_if(body, fields & PERF_SAMPLE_IDENTIFIER);
    sample->ip = read_if(body, fields & PERF_SAMPLE_IP);
    read_thread_and_time(body, fields, &sample->origin);
    read_if(body, fields & PERF_SAMPLE_ADDR);
    read_id_and_cpu(body, fields, &sample->origin);
    sample->period = fields & PERF_SAMPLE_PERIOD ? rt_read_u64(body) : sample->attr->sample_period;
    return !body->failed;
}

static struct rt_reader read_items(struct rt_reader *body, uint64_t count, size_t item_size)
{
    body->failed |= count > body->size;
    const uint8_t *bytes = rt_read_bytes(body, count * item_size);
    return rt_reader_of(bytes, bytes ? count * item_size : 0);
}

static void skip_counter_values(struct rt_reader *body, uint64_t format)
{
    uint64_t count = format & PERF_FORMAT_GROUP ? rt_read_u64(body) : 1;
    rt_read_bytes(body,
                  size_of_fields(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)));
    read_items(body, count, WORD + size_of_fields(format & (PERF_FORMAT_ID | FORMAT_LOST)));
}

static struct rt_reader read_branches(struct rt_reader *body, uint64_t branch_type)
{
    uint64_t count = rt_read_u64(body);
    read_if(body, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);
    struct rt_reader branches = read_items(body, count, BRANCH_ENTRY_SIZE);
    read_items(body, branch_type & BRANCH_COUNTERS ? count : 0, WORD);
    return branches;
}

static struct rt_reader read_stack(struct rt_reader *body)
{
    struct rt_reader stack = read_items(body, rt_read_u64(body), 1);
    uint64_t filled = read_if(body, stack.size);
    stack.size = RT_MIN(stack.size, filled);
    return stack;
}

static struct rt_reader read_aux(struct rt_reader *body, const struct perf_event_attr *attr)
{
    enum {
        BEFORE_REGISTERS = PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION,
        AFTER_REGISTERS = PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP | PERF_SAMPLE_DATA_PAGE_SIZE |
                          PERF_SAMPLE_CODE_PAGE_SIZE,
    };
    uint64_t fields = attr->sample_type;

    read_if(body, fields & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT));
    rt_read_bytes(body, size_of_fields(fields & BEFORE_REGISTERS));
    if (read_if(body, fields & PERF_SAMPLE_REGS_INTR))
        rt_read_bytes(body, size_of_fields(attr->sample_regs_intr));
    rt_read_bytes(body, size_of_fields(fields & AFTER_REGISTERS));
    return read_items(body, rt_read_u64(body), 1);
}

bool rt_attrs_read_sample_tail(struct rt_reader *body, struct rt_sample_fields *sample)
{
    const struct perf_event_attr *attr = sample->attr;
    uint64_t fields = attr->sample_type;

    if (fields & PERF_SAMPLE_READ)
        skip_counter_values(body, attr->read_format);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        sample->callchain = read_items(body, rt_read_u64(body), WORD);
    if (fields & PERF_SAMPLE_RAW)
        sample->raw = read_items(body, rt_read_u32(body), 1);
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        sample->branches = read_branches(body, attr->branch_sample_type);
    sample->register_abi = read_if(body, fields & PERF_SAMPLE_REGS_USER);
    if (sample->register_abi)
        sample->registers = read_items(body, size_of_fields(attr->sample_regs_user), 1);
    if (fields & PERF_SAMPLE_STACK_USER)
        sample->stack = read_stack(body);
    if (fields & PERF_SAMPLE_AUX)
        sample->aux = read_aux(body, attr);
    return !body->failed;
}
