/* A perf.data's events, whose attributes give the layout of samples and of the end of every other record. */
#ifndef RT_RECORDING_PERF_ATTRS_H
#define RT_RECORDING_PERF_ATTRS_H

#include "base/array.h"
#include "base/map.h"
#include "base/reader.h"
#include "recording/perf/format.h"

struct rt_attrs {
    RT_ARRAY(struct perf_event_attr) list;
    struct rt_map index_of_id;
};

/* Who wrote a record, and when. What the record does not say is -1, or 0 for the time and the id. */
struct rt_origin {
    int32_t pid, tid, cpu;
    uint64_t time, id;
};

/* A sample's fields. The readers are ranges of the record. */
struct rt_sample_fields {
    const struct perf_event_attr *attr;
    struct rt_origin origin;
    uint64_t ip, period, register_abi;
    struct rt_reader callchain, raw, branches, registers, stack, aux;
};

/* The fields of a sample that rt_attrs_read_sample_head() reads fit in this many bytes. */
enum { RT_SAMPLE_HEAD_SIZE = 9 * sizeof(uint64_t) };

/* False when memory runs out. The attribute may be of any version; ids belong to the one added last. */
bool rt_attrs_add(struct rt_attrs *attrs, const uint8_t *attr, size_t size);
bool rt_attrs_add_id(struct rt_attrs *attrs, uint64_t id);
void rt_attrs_release(struct rt_attrs *attrs);

/* Takes the origin off the end of the body of a kernel record that is not a sample. */
struct rt_origin rt_attrs_take_origin(const struct rt_attrs *attrs, struct rt_reader *body);

/* The fields up to the period, and then the others. False if the sample is damaged. */
bool rt_attrs_read_sample_head(const struct rt_attrs *attrs, struct rt_reader *body,
                               struct rt_sample_fields *sample);
bool rt_attrs_read_sample_tail(struct rt_reader *body, struct rt_sample_fields *sample);

#endif
