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
    switch (format) {
    case RETREAD_PROFILE_TEXT:
        rt_write_profile_text(profile, RT_MIN(wanted, profile->sorted.count), stream);
        break;
    case RETREAD_PROFILE_JSON:
        rt_write_profile_json(profile, RT_MIN(wanted, profile->sorted.count), stream);
        break;
    case RETREAD_PROFILE_FOLDED: return rt_write_folded(profile, stream, error);
    case RETREAD_PROFILE_PPROF: return rt_write_pprof(profile, stream, error);
    case RETREAD_PROFILE_CALLGRIND: return rt_write_callgrind(profile, stream, error);
    }
    return RETREAD_OK;
}
