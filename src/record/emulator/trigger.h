/* The recorder's part in a trigger under the emulator. All of these may be called when there is none. */
#ifndef RT_RECORD_EMULATOR_TRIGGER_H
#define RT_RECORD_EMULATOR_TRIGGER_H

#include "record/emulator/emulation.h"

/* Tells the plugin of the trigger, through the setup. */
enum retread_status rt_trigger_open(struct rt_emulation *emulation, struct retread_error *error);
void rt_trigger_close(struct rt_emulation *emulation);

/* Checks the location, before `program` starts. */
enum retread_status rt_trigger_aim(struct rt_emulation *emulation, const char *program,
                                   struct retread_error *error);

/* Answers with the trigger's addresses in a new mapping. */
void rt_trigger_find_in(struct rt_emulation *emulation, const struct rt_written_mapping *mapping,
                        struct rt_request *request);

void rt_trigger_fire(struct rt_emulation *emulation, int slot);

/* A thread's death is a hit if the signal caused it, or if its last system call hit the kernel probe. */
void rt_trigger_watch_end(struct rt_emulation *emulation, uint32_t index);
void rt_trigger_thread_ended(struct rt_emulation *emulation, uint32_t index);

/* The program has ended. Takes a snapshot unless the trigger has, and says if that was never hit. */
void rt_trigger_last_snapshot(struct rt_emulation *emulation);

#endif
