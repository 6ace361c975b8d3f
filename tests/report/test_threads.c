/* Many threads ask the viewer at once, while it reads and afterwards, and some give up. */
#include "support/testing.h"

#include <retread/viewer.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { BASE = 0x1000, SEGMENTS = 400, BYTES_OF_TNT = 1000, SEGMENT_NS = 10000, ASKERS = 3 };

static const char *const questions[] = {
    "calls?from=0&to=4000000&width=300",
    "calls?from=1234000&to=1236000&width=900",
    "profile?from=500000&to=900000",
    "instructions?from=2000000&to=2000100&thread=0",
    "find?functions=0,1&at=3000000",
    "density?functions=0,1",
    "latency",
    "whole",
    "source?function=0",
    "summary",
};
enum { QUESTIONS = sizeof questions / sizeof *questions };

struct subject {
    struct retread_recording *recording;
    struct retread_flow *flow;
    struct retread_viewer *viewer;
    atomic_bool is_read;
    char *expected[QUESTIONS];
    atomic_int wrong;
};

/* A loop that calls a function which returns at once. */
static void open_subject(struct subject *subject, uint32_t jobs)
{
    static const char code[] = "\xe8\x04\0\0\0\x75\xf9\x0f\x05\xc3";
    static const char psb[] =
        "\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202\x19.......\x99\x01\x5d\0\x10\0\0\2\43";
    static uint8_t trace[SEGMENTS][sizeof psb - 1 + BYTES_OF_TNT];
    struct retread_flow_options options = { sizeof options, jobs };
    struct retread_viewer_options small = { sizeof small, .calls = 2000 };

    for (uint64_t i = 0, time = SEGMENT_NS; i < SEGMENTS; i++, time += SEGMENT_NS) {
        memcpy(trace[i], psb, sizeof psb - 1);
        memcpy(memchr(trace[i], '.', sizeof psb), &time, 7);
        memset(trace[i] + sizeof psb - 1, 0xfe, BYTES_OF_TNT);
    }
    assert_ok(retread_recording_open_memory(trace, sizeof trace, NULL, &subject->recording, &error));
    assert_ok(retread_recording_add_bytes(subject->recording, test_file("code", code, sizeof code), 0, 0,
                                          BASE, &error));
    assert_ok(retread_flow_open(subject->recording, &options, &subject->flow, &error));
    assert_ok(retread_viewer_open(subject->recording, subject->flow, &small, &subject->viewer, &error));
}

static void close_subject(struct subject *subject)
{
    retread_viewer_close(subject->viewer);
    retread_flow_close(subject->flow);
    retread_recording_close(subject->recording);
}

static bool a_little_longer(void *times)
{
    return --*(int *)times > 0;
}

/* NULL if it fails, which must leave nothing written. */
static char *ask(struct subject *subject, const char *question, int *patience, enum retread_status *status)
{
    char *answer;
    size_t size;
    FILE *stream = open_memstream(&answer, &size);

    *status = retread_viewer_answer(subject->viewer, question, patience ? a_little_longer : NULL, patience,
                                    stream, NULL);
    fclose(stream);
    subject->wrong += !*status != !!size;
    if (!*status)
        return answer;
    free(answer);
    return NULL;
}

static void *ask_all(void *context)
{
    struct subject *subject = context;
    enum retread_status status;

    for (bool is_last_round = false; !is_last_round;) {
        is_last_round = subject->is_read;
        for (size_t i = 0; i < QUESTIONS; i++) {
            free(ask(subject, questions[i], &(int){ 2 }, &status));
            char *answer = ask(subject, questions[i], NULL, &status);
            if (is_last_round)
                subject->wrong += !answer || strcmp(answer, subject->expected[i]) != 0;
            else
                subject->wrong += status && status != RETREAD_ERR_ARGUMENT;
            free(answer);
        }
    }
    return NULL;
}

static void answers_are_those_of_one_thread_alone(void **state)
{
    struct subject alone = { 0 }, shared = { 0 };
    pthread_t askers[ASKERS];
    enum retread_status status;

    (void)state;
    open_subject(&alone, 1);
    assert_ok(retread_viewer_read(alone.viewer, NULL, NULL, &error));
    for (size_t i = 0; i < QUESTIONS; i++)
        assert_non_null(shared.expected[i] = ask(&alone, questions[i], NULL, &status));
    assert_non_null(strstr(shared.expected[QUESTIONS - 1], "\"gaps\":[]"));
    assert_null(ask(&alone, "profile?from=0&to=4000000", &(int){ 3 }, &status));
    assert_int_equal(status, RETREAD_ERR_CANCELLED);
    close_subject(&alone);

    open_subject(&shared, 3);
    for (size_t i = 0; i < ASKERS; i++)
        assert_int_equal(pthread_create(&askers[i], NULL, ask_all, &shared), 0);
    assert_ok(retread_viewer_read(shared.viewer, NULL, NULL, &error));
    shared.is_read = true;
    for (size_t i = 0; i < ASKERS; i++)
        pthread_join(askers[i], NULL);
    assert_int_equal(alone.wrong + shared.wrong, 0);
    for (size_t i = 0; i < QUESTIONS; i++)
        free(shared.expected[i]);
    close_subject(&shared);
}

static void reading_can_be_given_up(void **state)
{
    struct subject subject = { 0 };
    enum retread_status status;

    (void)state;
    open_subject(&subject, 2);
    assert_int_equal(retread_viewer_read(subject.viewer, a_little_longer, &(int){ 2 }, NULL),
                     RETREAD_ERR_CANCELLED);
    char *summary = ask(&subject, "summary", NULL, &status);
    assert_non_null(strstr(summary, "\"failure\":"));
    free(summary);
    close_subject(&subject);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(answers_are_those_of_one_thread_alone),
                                        cmocka_unit_test(reading_can_be_given_up) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
