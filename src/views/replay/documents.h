/* What gdb reads with qXfer. */
#ifndef RT_VIEWS_REPLAY_DOCUMENTS_H
#define RT_VIEWS_REPLAY_DOCUMENTS_H

#include "base/writer.h"
#include "views/replay/target.h"

typedef void rt_gdb_document(struct rt_writer *out, const struct rt_target *target);

rt_gdb_document rt_write_auxiliary_vector, rt_write_library_list, rt_write_thread_list,
    rt_write_target_description;

#endif
