/*
 * A request to `retread view`, as lines: its method, its Host and its target. Only one with the key gets
 * through, and its question is then refused with a message or answered with JSON.
 */
#include "fuzz.h"

#include "../../cli/view_guard.h"
#include "views.h"

#include <retread/viewer.h>

#include <jansson.h>

#define KEY "0123456789abcdef0123456789abcdef"

/* The index has room for so few calls that most questions are decoded. */
static void ask(const char *question)
{
    struct retread_flow_options one_job = { sizeof one_job, .jobs = 1 };
    struct retread_viewer_options options = { sizeof options, RETREAD_REPORT_SOURCE, .calls = 8 };
    struct retread_recording *recording = fuzz_open(FUZZ_FIXTURES "/tiny.data");
    struct retread_viewer *viewer;
    struct retread_flow *flow;

    MUST(retread_flow_open(recording, &one_job, &flow, &error));
    MUST(retread_viewer_open(recording, flow, &options, &viewer, &error));
    MUST(retread_viewer_read(viewer, NULL, NULL, &error));

    RT_AUTO_FREE char *answer = NULL;
    size_t size;
    FILE *stream = open_memstream(&answer, &size);
    bool is_answered = WORKS(retread_viewer_answer(viewer, question, NULL, NULL, stream, &error));

    fclose(stream);
    json_t *parsed = json_loadb(answer, size, JSON_REJECT_DUPLICATES, NULL);
    REQUIRE(is_answered ? json_is_object(parsed) : size == 0);
    json_decref(parsed);
    retread_viewer_close(viewer);
    retread_flow_close(flow);
    retread_recording_close(recording);
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    RT_AUTO_FREE char *text = fuzz_text(bytes, size);
    char *target = text;
    const char *method = strsep(&target, "\n"), *host = strsep(&target, "\n"), *question;
    struct cli_guard guard = { KEY, "ffffffffffffffffffffffffffffffff" };

    if (!target || cli_guard_check(&guard, method, host, target, &question) != CLI_ALLOWED)
        return;
    REQUIRE(!strncmp(target, "/" KEY "/", question - target));
    REQUIRE(!strncmp(host, "127.0.0.1", strcspn(host, ":")) ||
            !strncasecmp(host, "localhost", strcspn(host, ":")));
    ask(question);
}
