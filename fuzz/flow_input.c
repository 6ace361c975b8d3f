#include "flow_input.h"

#include "base/util.h"

struct flow_input flow_input_of(const uint8_t *bytes, size_t size)
{
    struct flow_input input = { 0 };
    size_t used = RT_MIN(size, sizeof input.header);

    memcpy(&input.header, bytes, used);
    for (size_t i = 0; i < FLOW_MODULES; used += input.header.modules[i++].size) {
        input.header.modules[i].size = RT_MIN(input.header.modules[i].size, size - used);
        input.code[i] = bytes + used;
    }
    input.trace = bytes + used;
    input.trace_size = size - used;
    return input;
}
