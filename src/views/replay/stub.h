#ifndef RT_VIEWS_REPLAY_STUB_H
#define RT_VIEWS_REPLAY_STUB_H

#include "views/replay/target.h"

/* See retread_replay_serve(). */
enum retread_status rt_gdb_serve(struct rt_target *target, int input, int output,
                                 struct retread_error *error);

#endif
