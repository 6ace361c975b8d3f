/* What a library answered to a series of calls, one line a call. */
#ifndef TESTS_LIBIPT_TRANSCRIPT_H
#define TESTS_LIBIPT_TRANSCRIPT_H

#include "library.h"

#include <stdbool.h>
#include <stdio.h>

struct transcript {
    const struct library *pt;
    FILE *file;
    char *text;
    size_t size;
};

typedef void script(struct transcript *transcript, const void *input);

#define SAY(transcript, ...) fprintf((transcript)->file, __VA_ARGS__)
/* Notes a call and its result, and gives the result. */
#define CALL(transcript, call) say_result(transcript, #call, (transcript)->pt->call)

int say_result(struct transcript *transcript, const char *call, int result);
void say_bytes(struct transcript *transcript, const void *bytes, size_t size);

/* The caller frees the text. */
char *transcribe(const struct library *library, script *run, const void *input);

/* Where the first line that differs starts. */
size_t first_difference(const char *ours, const char *theirs);

/* Prints that line, and those before it. */
void show_difference(const char *ours, const char *theirs);

/* Runs the script on both libraries, and shows where they differ. */
bool libraries_agree(script *run, const void *input);

#endif
