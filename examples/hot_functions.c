/* Prints the functions in which a recording ran the most instructions. */
#include <retread/output.h>
#include <retread/profile.h>

#include <inttypes.h>
#include <stdio.h>

enum { SHOWN = 5 };

int main(int argc, char **argv)
{
    struct retread_profile_options options = { .size = sizeof options, .detail = RETREAD_PROFILE_FLAT };
    struct retread_recording *recording = NULL;
    struct retread_flow *flow = NULL;
    struct retread_profile *profile = NULL;
    const struct retread_profile_row *rows;
    struct retread_error error;
    size_t count;

    bool failed = retread_recording_open(argc > 1 ? argv[1] : "perf.data", NULL, &recording, &error) ||
                  retread_flow_open(recording, NULL, &flow, &error) ||
                  retread_profile_create(&options, &profile, &error) ||
                  retread_profile_add_flow(profile, recording, flow, NULL, &error) ||
                  retread_profile_rows(profile, &rows, &count, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    for (size_t i = 0; !failed && i < count && i < SHOWN; i++) {
        printf("%12" PRIu64 " ", rows[i].self);
        retread_write_text(stdout, rows[i].name);
        putchar('\n');
    }
    retread_profile_destroy(profile);
    retread_flow_close(flow);
    retread_recording_close(recording);
    return failed;
}
