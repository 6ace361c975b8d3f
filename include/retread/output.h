/* Writing results: files that appear whole or not at all, and untrusted text that stays text. */
#ifndef RETREAD_OUTPUT_H
#define RETREAD_OUTPUT_H

#include <retread/base.h>

#include <stdio.h>

struct retread_output;

/*
 * Starts a file that replaces `path` on commit. NULL and "-" mean standard output. A device, a pipe or
 * /dev/fd/N is written in place.
 */
RETREAD_API enum retread_status retread_output_open(const char *path, struct retread_output **output,
                                                    struct retread_error *error);

/* The stream belongs to the output. */
RETREAD_API FILE *retread_output_stream(const struct retread_output *output);

/* Both free the output. After a discard or a failed commit, an existing file is as it was. */
RETREAD_API enum retread_status retread_output_commit(struct retread_output *output,
                                                      struct retread_error *error);
RETREAD_API void retread_output_discard(struct retread_output *output);

/* Writes text for a terminal or a line-based file: control characters and invalid UTF-8 become \xNN. */
RETREAD_API void retread_write_text(FILE *stream, const char *text);

/* Writes a quoted JSON string that is also safe inside HTML. Invalid UTF-8 becomes U+FFFD. */
RETREAD_API void retread_write_json(FILE *stream, const char *text);

#endif
