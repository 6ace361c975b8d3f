/* A question to the viewer, such as "calls?from=0&to=500&width=800". Every value is a list of numbers. */
#ifndef RT_VIEWS_REPORT_QUESTION_H
#define RT_VIEWS_REPORT_QUESTION_H

#include "base/array.h"

#include <retread/base.h>

enum rt_topic {
    RT_TOPIC_SUMMARY,
    RT_TOPIC_LATENCY,
    RT_TOPIC_WHOLE,
    RT_TOPIC_CALLS,
    RT_TOPIC_PROFILE,
    RT_TOPIC_INSTRUCTIONS,
    RT_TOPIC_SOURCE,
    RT_TOPIC_DENSITY,
    RT_TOPIC_FIND,
    RT_TOPICS
};

enum rt_field {
    RT_FIELD_KNOWN,
    RT_FIELD_FROM,
    RT_FIELD_TO,
    RT_FIELD_WIDTH,
    RT_FIELD_LANES,
    RT_FIELD_THREADS,
    RT_FIELD_THREAD,
    RT_FIELD_FUNCTION,
    RT_FIELD_FUNCTIONS,
    RT_FIELD_AT,
    RT_FIELD_DEPTH,
    RT_FIELD_TWIN,
    RT_FIELD_BACKWARD,
    RT_FIELDS
};

struct rt_viewer_question {
    enum rt_topic topic;
    uint32_t given; /* a bit for each field */
    RT_ARRAY(uint64_t) fields[RT_FIELDS];
};

/*
 * RETREAD_ERR_NOT_FOUND for an unknown topic, and RETREAD_ERR_ARGUMENT for fields that it does not take,
 * lacks or cannot mean. Release the question even after a failure.
 */
enum retread_status rt_question_parse(const char *text, struct rt_viewer_question *question,
                                      struct retread_error *error);
void rt_question_release(struct rt_viewer_question *question);

static inline bool rt_question_has(const struct rt_viewer_question *question, enum rt_field field)
{
    return question->given >> field & 1;
}

/* Of a field with one number; 0 if it was not given. */
static inline uint64_t rt_question_number(const struct rt_viewer_question *question, enum rt_field field)
{
    return question->fields[field].count ? question->fields[field].items[0] : 0;
}

#endif
