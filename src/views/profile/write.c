#include "views/profile/write.h"

#include "base/error.h"
#include "base/util.h"

const char *rt_profile_unit(const struct retread_profile *profile)
{
    static const char *const units[] = { "instructions", "nanoseconds", "samples" };
    return units[profile->options.weight];
}

enum retread_status retread_profile_write(struct retread_profile *profile, enum retread_profile_format format,
                                          size_t top, FILE *stream, struct retread_error *error)
{
    RT_REQUIRE(profile && stream && format <= RETREAD_PROFILE_CALLGRIND, error);
    size_t wanted = top && format <= RETREAD_PROFILE_JSON ? top : SIZE_MAX;

    RT_TRY(rt_profile_sort(profile, wanted, error));
    RT_AUTO_WRITER struct rt_writer out = { stream };
    size_t row_count = RT_MIN(wanted, profile->sorted.count);
    switch (format) {
    case RETREAD_PROFILE_TEXT: rt_write_profile_text(profile, row_count, &out); break;
    case RETREAD_PROFILE_JSON: rt_write_profile_json(profile, row_count, &out); break;
    case RETREAD_PROFILE_FOLDED: RT_TRY(rt_write_folded(profile, &out, error)); break;
    case RETREAD_PROFILE_PPROF: RT_TRY(rt_write_pprof(profile, &out, error)); break;
    case RETREAD_PROFILE_CALLGRIND: RT_TRY(rt_write_callgrind(profile, &out, error)); break;
    }
    return rt_writer_finish(&out, "the profile", error);
}
