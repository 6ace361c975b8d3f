/* The command line of pttc, ptdump and ptxed. Options act in their order, and a mistake ends the program. */
#ifndef COMPAT_TOOLS_TOOL_H
#define COMPAT_TOOLS_TOOL_H

#include <retread/base.h>

struct tool_option;
typedef void tool_action(const struct tool_option *option, const char *value);

/* A list of options ends with a zeroed one. */
struct tool_option {
    const char *name;
    const char *argument; /* as help shows it; NULL if the option takes none */
    tool_action *action;
    void *target;
    const char *help;
    uint64_t most; /* for a number; 0 for any */
};

tool_action tool_set, tool_clear; /* bool */
tool_action tool_text;            /* const char * */
tool_action tool_u32, tool_u64;

struct tool {
    const char *operand; /* as help shows it; NULL if the tool takes none */
    const char *description, *examples;
    const struct tool_option *options[5];
};

/* Acts on the options, and gives the operand. */
const char *tool_start(const struct tool *tool, int argc, char **argv);
/* The exit status, which tells whether all output was written. */
int tool_finish(void);

void tool_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void tool_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void tool_misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Ends the program for lack of memory, unless `succeeded`. */
void tool_need_memory(bool succeeded);

/* Reads a number in C's syntax, and moves past it. */
bool tool_read_number(const char **text, uint64_t *number);
/* Cuts ":NUMBER" off the end of `text`, if it is there. */
bool tool_cut_number(char *text, uint64_t *number);

/* Part of a file. It stays in memory until the program ends. */
struct tool_file {
    const char *path;
    const uint8_t *bytes;
    uint64_t offset, size;
};

/* The whole file. Each path is opened once. */
enum retread_status tool_open(const char *path, struct tool_file *file, struct retread_error *error);
/* False if the file ends before `offset`. The size is cut at its end. */
bool tool_narrow(struct tool_file *file, uint64_t offset, uint64_t size);
/* FILE[:FROM[-TO]]. */
struct tool_file tool_open_range(const char *argument);

#endif
