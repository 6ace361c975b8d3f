/*
 * The viewer answers from two places. Its index, which the first pass builds, has a sample of the calls that
 * is fine enough for any span that would take long to decode. A shorter span is decoded when it is asked for.
 */
#ifndef RT_VIEWS_REPORT_VIEWER_H
#define RT_VIEWS_REPORT_VIEWER_H

#include "views/report/question.h"
#include "views/report/report.h"

#include <retread/viewer.h>

#include <semaphore.h>
#include <stdatomic.h>

struct retread_viewer {
    struct rt_report report; /* its lock also guards `progress` and `failure` */
    struct retread_flow *flow;
    struct retread_flow_options options; /* the flow's, as the caller gave them */
    sem_t decoders; /* limits the spans that are decoded at once, each of which takes memory */
    atomic_uint
        urgent_count; /* of the decodings that the user is waiting to see; all others pause for them */
    _Atomic uint64_t browsed_at; /* when the page last asked for calls, or got them, by the monotonic clock */
    double progress;             /* of the pass that is under way */
    struct retread_error failure;

    /* Once this is set, all of the report but its profile may be read without the lock. */
    atomic_bool is_read;
    struct rt_writer ending; /* the members of the summary that are known only then */

    /* The whole run's profile takes longer than the timeline, so it comes in a second pass. Then this is
     * set. */
    atomic_bool is_counted;
    struct rt_report_output whole;

    char source_folder[];
};

/* One question, while it is being answered. */
struct rt_request {
    struct retread_viewer *viewer;
    struct rt_viewer_question question;
    uint64_t origin;   /* of the axis */
    uint64_t from, to; /* on the axis; both belong to the span */
    bool is_whole;
    retread_is_wanted *is_wanted;
    void *context;
    struct retread_flow *flow; /* while a window is open */
    struct rt_report_output output;
    struct retread_error *error;
};

/* A part of the run. `threads` has their numbers, or is NULL for all. */
struct rt_run_part {
    uint64_t from, to;
    const uint64_t *threads;
    size_t thread_count;
};

/* For work that can wait: returns when no urgent decoding is under way, or false when it is no longer wanted.
 */
bool rt_viewer_take_turn(struct retread_viewer *viewer, retread_is_wanted *is_wanted, void *context);

/* Sets the request's flow. Close the window even after a failure. */
enum retread_status rt_request_open_window(struct rt_request *request, const struct rt_run_part *window);
void rt_request_close_window(struct rt_request *request);

/* What a window's steps go to. Each function gives false when memory runs out. */
struct rt_part_reader {
    bool (*call)(void *context, uint32_t thread, const struct rt_kept_call *call);
    bool (*record)(void *context, uint32_t thread, uint64_t at, const struct retread_record *record);
    void *context;
    const unsigned
        *least_rank; /* below which it wants no calls, by RT_KEEP_SAMPLE; it may rise. NULL for 0 */
};

/*
 * Gives the reader the calls that overlap a window, in the order in which they ended, and its records. A call
 * that reaches past the window has its true start and end.
 */
enum retread_status rt_request_decode(struct rt_request *request, struct rt_run_part window,
                                      const struct rt_part_reader *reader);

/* RETREAD_ERR_ARGUMENT unless there is such a thread, or function. */
enum retread_status rt_request_check_thread(struct rt_request *request, uint64_t thread);
enum retread_status rt_request_check_function(struct rt_request *request, uint64_t function);

/* Each writes the members of one topic's answer. */
enum retread_status rt_answer_calls(struct rt_request *request);
enum retread_status rt_answer_density(struct rt_request *request);
enum retread_status rt_answer_find(struct rt_request *request);
enum retread_status rt_answer_instructions(struct rt_request *request);
enum retread_status rt_answer_source(struct rt_request *request);

#endif
