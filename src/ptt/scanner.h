/*
 * Reads .ptt text a line and a token at a time. The first mistake sticks, with its place, and every later
 * read gives nothing: read a whole directive, then check `status` once.
 */
#ifndef RT_PTT_SCANNER_H
#define RT_PTT_SCANNER_H

#include <retread/base.h>

/* Not terminated. */
struct rt_text_span {
    const char *start;
    size_t length;
};

/* For "%.*s". Long text is cut, so that the rest of a message survives. */
#define RT_SPAN_ARGUMENTS(span) (int)((span).length < 80 ? (span).length : 80), (span).start

struct rt_scanner {
    const char *path;
    struct rt_text_span text;
    const char *line, *next_line;
    const char *at, *end; /* what is left of the line, or of the part of it that is being read */
    size_t line_number;
    enum retread_status status;
    struct retread_error *error;
};

struct rt_scanner rt_scanner_of(const char *path, struct rt_text_span text, struct retread_error *error);

/* Takes LF, CRLF and CR as line ends, and leaves out a byte order mark. */
bool rt_scan_line(struct rt_scanner *scanner);

/* `place` lies in the current line. */
void rt_scan_fail(struct rt_scanner *scanner, const char *place, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
void rt_scan_fail_memory(struct rt_scanner *scanner);

/* Passes white space, as every function below does first, and gives the place of the next token. */
const char *rt_scan_place(struct rt_scanner *scanner);
bool rt_scan_done(struct rt_scanner *scanner);
void rt_scan_finish(struct rt_scanner *scanner);

bool rt_scan_accept(struct rt_scanner *scanner, char punctuation);
void rt_scan_expect(struct rt_scanner *scanner, char punctuation, const char *next);

/* Letters, digits, and any of `others`. May be empty. */
struct rt_text_span rt_scan_word(struct rt_scanner *scanner, const char *others);
/* Keywords match in any letter case. */
bool rt_span_is(struct rt_text_span span, const char *keyword);
bool rt_scan_keyword(struct rt_scanner *scanner, const char *keyword);
/* The index of the next word in `choices`, which reads "one|two". */
unsigned rt_scan_choice(struct rt_scanner *scanner, const char *choices);

/* In C's syntax. `what` names the argument in messages. */
uint64_t rt_scan_integer(struct rt_scanner *scanner, unsigned bits, const char *what);

#endif
