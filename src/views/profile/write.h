/* The formats of a profile. Its rows are sorted and named before any of these is called. */
#ifndef RT_VIEWS_PROFILE_WRITE_H
#define RT_VIEWS_PROFILE_WRITE_H

#include "base/writer.h"
#include "views/profile/profile.h"

/* Folded stacks and pprof repeat a whole path for each of its frames, which recursion makes quadratic. */
enum { RT_LONGEST_WRITTEN_PATH = 1024 };

/* "instructions", "nanoseconds" or "samples". */
const char *rt_profile_unit(const struct retread_profile *profile);

void rt_write_profile_text(const struct retread_profile *profile, size_t row_count, struct rt_writer *out);
void rt_write_profile_json(const struct retread_profile *profile, size_t row_count, struct rt_writer *out);
enum retread_status rt_write_folded(struct retread_profile *profile, struct rt_writer *out,
                                    struct retread_error *error);
enum retread_status rt_write_pprof(struct retread_profile *profile, struct rt_writer *out,
                                   struct retread_error *error);
enum retread_status rt_write_callgrind(struct retread_profile *profile, struct rt_writer *out,
                                       struct retread_error *error);

#endif
