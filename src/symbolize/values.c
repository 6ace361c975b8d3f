#include "symbolize/values.h"

/* A register may hold anything above the bytes of a narrow value. */
static uint64_t low_bytes(uint64_t value, uint32_t size)
{
    return size && size < sizeof value ? value & ((1ULL << 8 * size) - 1) : value;
}

bool rt_values_hold(struct rt_call_values values, uint64_t value)
{
    struct retread_signature signature;

    if (!values.arguments && !values.result)
        return false;
    retread_binary_signature(values.binary, values.offset, &signature);
    for (uint32_t i = 0; values.arguments && i < signature.argument_count; i++)
        if (low_bytes(values.arguments[i], signature.arguments[i].size) == value)
            return true;
    return values.result && signature.has_result && low_bytes(*values.result, signature.result_size) == value;
}

void rt_write_values(struct rt_writer *out, const struct rt_call_values *values)
{
    struct retread_signature signature;

    if (!values->arguments && !values->result)
        return;
    retread_binary_signature(values->binary, values->offset, &signature);
    rt_write_string(out, values->arguments ? "(" : "(...");
    for (uint32_t i = 0; values->arguments && i < signature.argument_count; i++) {
        const struct retread_argument *argument = &signature.arguments[i];
        rt_write_string(out, i ? ", " : "");
        if (argument->name) {
            rt_write_text(out, argument->name);
            rt_write_char(out, '=');
        }
        rt_write_string(out, "0x");
        rt_write_hex(out, low_bytes(values->arguments[i], argument->size));
    }
    rt_write_char(out, ')');
    if (values->result && signature.has_result) {
        rt_write_string(out, " = 0x");
        rt_write_hex(out, low_bytes(*values->result, signature.result_size));
    }
}

void rt_json_values(struct rt_writer *out, const struct rt_call_values *values)
{
    struct retread_signature signature;
    bool has_names = false;

    if (!values->arguments && !values->result)
        return;
    retread_binary_signature(values->binary, values->offset, &signature);
    if (values->arguments) {
        rt_json_begin_array(out, "arguments");
        for (uint32_t i = 0; i < signature.argument_count; i++) {
            rt_json_hex(out, NULL, low_bytes(values->arguments[i], signature.arguments[i].size));
            has_names |= !!signature.arguments[i].name;
        }
        rt_json_end_array(out);
    }
    if (has_names) {
        rt_json_begin_array(out, "argument_names");
        for (uint32_t i = 0; i < signature.argument_count; i++)
            rt_json_string(out, NULL, signature.arguments[i].name);
        rt_json_end_array(out);
    }
    if (values->result && signature.has_result)
        rt_json_hex(out, "result", low_bytes(*values->result, signature.result_size));
}
