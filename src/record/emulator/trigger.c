#include "record/emulator/trigger.h"

#include "base/error.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
enum retread_status rt_trigger_open(struct rt_emulation *emulation, struct retread_error *error)
{
    return emulation->recorder->options.trigger
               ? rt_fail(error, RETREAD_ERR_UNSUPPORTED, "triggers are not supported yet")
               : RETREAD_OK;
}
void rt_trigger_close(struct rt_emulation *emulation)
{
}
enum retread_status rt_trigger_aim(struct rt_emulation *emulation, const char *program,
                                   struct retread_error *error)
{
    return RETREAD_OK;
}
void rt_trigger_find_in(struct rt_emulation *emulation, const struct rt_traced *traced,
                        const struct rt_written_mapping *mapping, struct rt_request *request)
{
}
void rt_trigger_fire(struct rt_emulation *emulation, int slot)
{
}
void rt_trigger_watch_end(struct rt_emulation *emulation, uint32_t index)
{
}
void rt_trigger_thread_ended(struct rt_emulation *emulation, uint32_t index)
{
}
void rt_find_function(struct rt_emulation *emulation, const struct rt_traced *traced,
                      struct rt_request *request)
{
}
void rt_trigger_last_snapshot(struct rt_emulation *emulation)
{
    rt_take_snapshot(emulation, RT_SNAPSHOT_TRACE, RT_NO_SLOT);
}
