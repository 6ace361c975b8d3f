/* The functions that differ between the instruction and the block decoder only in their names. */
#ifndef IPT_FLOW_FUNCTIONS_H
#define IPT_FLOW_FUNCTIONS_H

#include "flow.h"

/* The decoder's struct starts with its flow, and that with its cursor, so casts keep a NULL. */
#define IPT_FLOW_FUNCTIONS(prefix, type)                                                                     \
    void prefix##_free_decoder(struct type *decoder)                                                         \
    {                                                                                                        \
        if (decoder)                                                                                         \
            ipt_memory_release(&decoder->flow.memory);                                                       \
        free(decoder);                                                                                       \
    }                                                                                                        \
    int prefix##_sync_forward(struct type *decoder)                                                          \
    {                                                                                                        \
        return ipt_flow_sync((struct ipt_flow *)decoder, IPT_FORWARD, 0);                                    \
    }                                                                                                        \
    int prefix##_sync_backward(struct type *decoder)                                                         \
    {                                                                                                        \
        return ipt_flow_sync((struct ipt_flow *)decoder, IPT_BACKWARD, 0);                                   \
    }                                                                                                        \
    int prefix##_sync_set(struct type *decoder, uint64_t offset)                                             \
    {                                                                                                        \
        return ipt_flow_sync((struct ipt_flow *)decoder, IPT_EXACTLY, offset);                               \
    }                                                                                                        \
    int prefix##_get_offset(const struct type *decoder, uint64_t *offset)                                    \
    {                                                                                                        \
        return ipt_cursor_offset((const struct ipt_cursor *)decoder, offset);                                \
    }                                                                                                        \
    int prefix##_get_sync_offset(const struct type *decoder, uint64_t *offset)                               \
    {                                                                                                        \
        return ipt_cursor_sync_offset((const struct ipt_cursor *)decoder, offset);                           \
    }                                                                                                        \
    struct pt_image *prefix##_get_image(struct type *decoder)                                                \
    {                                                                                                        \
        return decoder ? decoder->flow.memory.image : NULL;                                                  \
    }                                                                                                        \
    int prefix##_set_image(struct type *decoder, struct pt_image *image)                                     \
    {                                                                                                        \
        return ipt_flow_set_image((struct ipt_flow *)decoder, image);                                        \
    }                                                                                                        \
    const struct pt_config *prefix##_get_config(const struct type *decoder)                                  \
    {                                                                                                        \
        return decoder ? &decoder->flow.cursor.config : NULL;                                                \
    }                                                                                                        \
    int prefix##_time(struct type *decoder, uint64_t *time, uint32_t *lost_mtc, uint32_t *lost_cyc)          \
    {                                                                                                        \
        return ipt_cursor_time((const struct ipt_cursor *)decoder, time, lost_mtc, lost_cyc);                \
    }                                                                                                        \
    int prefix##_core_bus_ratio(struct type *decoder, uint32_t *cbr)                                         \
    {                                                                                                        \
        return ipt_cursor_core_bus_ratio((const struct ipt_cursor *)decoder, cbr);                           \
    }                                                                                                        \
    int prefix##_asid(const struct type *decoder, struct pt_asid *asid, size_t size)                         \
    {                                                                                                        \
        return ipt_flow_asid((const struct ipt_flow *)decoder, asid, size);                                  \
    }                                                                                                        \
    int prefix##_event(struct type *decoder, struct pt_event *event, size_t size)                            \
    {                                                                                                        \
        return ipt_flow_event((struct ipt_flow *)decoder, event, size);                                      \
    }

#endif
