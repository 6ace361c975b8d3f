#include "views/report/question.h"

#include "base/error.h"
#include "base/util.h"

#include <retread/viewer.h>

#define BIT(name) (1U << RT_FIELD_##name)
#define SPAN (BIT(FROM) | BIT(TO))
#define LATEST ((uint64_t)1 << 62)

static const struct {
    char name[16];
    uint32_t required, optional;
} topics[RT_TOPICS] = {
    [RT_TOPIC_SUMMARY] = { "summary" },
    [RT_TOPIC_LATENCY] = { "latency" },
    [RT_TOPIC_WHOLE] = { "whole" },
    [RT_TOPIC_CALLS] = { "calls", SPAN | BIT(WIDTH), BIT(LANES) },
    [RT_TOPIC_PROFILE] = { "profile", SPAN, BIT(THREADS) },
    [RT_TOPIC_INSTRUCTIONS] = { "instructions", SPAN | BIT(THREAD) },
    [RT_TOPIC_SOURCE] = { "source", BIT(FUNCTION) },
    [RT_TOPIC_DENSITY] = { "density", BIT(FUNCTIONS) },
    [RT_TOPIC_FIND] = { "find", BIT(FUNCTIONS) | BIT(AT),
                        BIT(THREAD) | BIT(DEPTH) | BIT(TWIN) | BIT(BACKWARD) },
};

static const struct {
    char name[12];
    uint32_t group; /* a list has a multiple of so many numbers; 0 for exactly one */
    uint64_t least, most;
} fields[RT_FIELDS] = {
    [RT_FIELD_KNOWN] = { "known", 0, 0, UINT32_MAX },
    [RT_FIELD_FROM] = { "from", 0, 0, LATEST },
    [RT_FIELD_TO] = { "to", 0, 0, LATEST },
    [RT_FIELD_WIDTH] = { "width", 0, 1, RETREAD_VIEWER_MOST_PIXELS },
    [RT_FIELD_LANES] = { "lanes", 3, 0, INT32_MAX },
    [RT_FIELD_THREADS] = { "threads", 1, 0, INT32_MAX },
    [RT_FIELD_THREAD] = { "thread", 0, 0, INT32_MAX },
    [RT_FIELD_FUNCTION] = { "function", 0, 0, INT32_MAX },
    [RT_FIELD_FUNCTIONS] = { "functions", 2, 0, INT32_MAX },
    [RT_FIELD_AT] = { "at", 0, 0, LATEST },
    [RT_FIELD_DEPTH] = { "depth", 0, 0, INT32_MAX },
    [RT_FIELD_TWIN] = { "twin", 0, 0, INT32_MAX },
    [RT_FIELD_BACKWARD] = { "backward", 0, 0, 1 },
};

static bool is_word(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && memcmp(text, word, length) == 0;
}

static enum retread_status refuse_value(enum rt_field field, struct retread_error *error)
{
    return rt_fail(error, RETREAD_ERR_ARGUMENT, "'%s' takes %s from %lu to %lu", fields[field].name,
                   !fields[field].group       ? "one number"
                   : fields[field].group == 1 ? "numbers"
                                              : "whole groups of numbers",
                   fields[field].least, fields[field].most);
}

/* Moves *text past the value. */
static enum retread_status parse_value(const char **text, enum rt_field field,
                                       struct rt_viewer_question *question, struct retread_error *error)
{
    enum { MOST_DIGITS = 19 };
    const char *at = *text;

    for (bool more = *at && *at != '&'; more; at += more) {
        size_t digits = strspn(at, "0123456789");
        uint64_t number = digits ? strtoull(at, NULL, 10) : 0;
        if (!digits || digits > MOST_DIGITS || number < fields[field].least || number > fields[field].most)
            return refuse_value(field, error);
        if (!RT_PUSH(&question->fields[field], number))
            return rt_fail_memory(error);
        at += digits;
        more = *at == ',';
    }
    size_t count = question->fields[field].count;
    *text = at;
    if ((*at && *at != '&') || (fields[field].group ? count % fields[field].group : count != 1))
        return refuse_value(field, error);
    return RETREAD_OK;
}

static enum retread_status parse_field(const char **text, struct rt_viewer_question *question,
                                       struct retread_error *error)
{
    uint32_t allowed = BIT(KNOWN) | topics[question->topic].required | topics[question->topic].optional;
    size_t length = strcspn(*text, "=&");

    for (enum rt_field field = 0; field < RT_FIELDS && (*text)[length] == '='; field++) {
        if (!((allowed & ~question->given) >> field & 1) || !is_word(*text, length, fields[field].name))
            continue;
        question->given |= 1U << field;
        *text += length + 1;
        return parse_value(text, field, question, error);
    }
    return rt_fail(error, RETREAD_ERR_ARGUMENT, "'%s' was given a field that it does not take, or one twice",
                   topics[question->topic].name);
}

enum retread_status rt_question_parse(const char *text, struct rt_viewer_question *question,
                                      struct retread_error *error)
{
    size_t length = strcspn(text, "?");

    *question = (struct rt_viewer_question){ 0 };
    if (strnlen(text, RETREAD_VIEWER_LONGEST_QUESTION + 1) > RETREAD_VIEWER_LONGEST_QUESTION)
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "a question has at most %d bytes",
                       RETREAD_VIEWER_LONGEST_QUESTION);
    while (question->topic < RT_TOPICS && !is_word(text, length, topics[question->topic].name))
        question->topic++;
    if (question->topic == RT_TOPICS)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND, "there is no such question");

    for (text += length; *text && *++text;)
        RT_TRY(parse_field(&text, question, error));
    uint32_t missing = topics[question->topic].required & ~question->given;
    if (missing)
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "'%s' needs '%s'", topics[question->topic].name,
                       fields[__builtin_ctz(missing)].name);
    if (rt_question_number(question, RT_FIELD_FROM) > rt_question_number(question, RT_FIELD_TO))
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "'from' is after 'to'");
    return RETREAD_OK;
}

void rt_question_release(struct rt_viewer_question *question)
{
    for (size_t field = 0; field < RT_FIELDS; field++)
        RT_RELEASE(&question->fields[field]);
}
