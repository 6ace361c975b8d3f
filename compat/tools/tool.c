#include "tool.h"

#include <retread/output.h>

#include "base/util.h"

#include <errno.h>
#include <stdarg.h>

enum { EXIT_USAGE = 2, HELP_COLUMN = 36 };

static void say(const char *format, va_list arguments)
{
    char message[2048];
    vsnprintf(message, sizeof message, format, arguments);
    fflush(stdout);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    retread_write_text(stderr, message);
    fputc('\n', stderr);
}

#define SAY(format)                                                                                          \
    do {                                                                                                     \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        say(format, arguments);                                                                              \
        va_end(arguments);                                                                                   \
    } while (0)

void tool_note(const char *format, ...)
{
    SAY(format);
}

void tool_fail(const char *format, ...)
{
    SAY(format);
    exit(EXIT_FAILURE);
}

void tool_misuse(const char *format, ...)
{
    SAY(format);
    fprintf(stderr, "See '%s --help'.\n", program_invocation_short_name);
    exit(EXIT_USAGE);
}

void tool_need_memory(bool succeeded)
{
    if (!succeeded)
        tool_fail("out of memory");
}

int tool_finish(void)
{
    if (fflush(stdout) || ferror(stdout))
        tool_fail("cannot write standard output: %m");
    return EXIT_SUCCESS;
}

bool tool_read_number(const char **text, uint64_t *number)
{
    char *end;
    if (**text < '0' || **text > '9')
        return false;
    errno = 0;
    *number = strtoull(*text, &end, 0);
    *text = end;
    return !errno;
}

bool tool_cut_number(char *text, uint64_t *number)
{
    char *colon = strrchr(text, ':');
    const char *rest = colon ? colon + 1 : "";
    if (!tool_read_number(&rest, number) || *rest)
        return false;
    *colon = '\0';
    return true;
}

static uint64_t number_of(const struct tool_option *option, const char *value, uint64_t most)
{
    const char *rest = value;
    uint64_t number;

    most = option->most ?: most;
    if (!tool_read_number(&rest, &number) || *rest || number > most)
        tool_misuse("--%s '%s': expected a number from 0 to %#lx", option->name, value, most);
    return number;
}

void tool_u32(const struct tool_option *option, const char *value)
{
    *(uint32_t *)option->target = number_of(option, value, UINT32_MAX);
}

void tool_u64(const struct tool_option *option, const char *value)
{
    *(uint64_t *)option->target = number_of(option, value, UINT64_MAX);
}

void tool_text(const struct tool_option *option, const char *value)
{
    *(const char **)option->target = value;
}

void tool_set(const struct tool_option *option, const char *value)
{
    (void)value;
    *(bool *)option->target = true;
}

void tool_clear(const struct tool_option *option, const char *value)
{
    (void)value;
    *(bool *)option->target = false;
}

static void print_help(const struct tool *tool)
{
    printf("usage: %s [OPTIONS]%s%s\n\n%s\n\nOptions:\n", program_invocation_short_name,
           tool->operand ? " " : "", tool->operand ?: "", tool->description);
    for (size_t list = 0; list < RT_COUNT(tool->options) && tool->options[list]; list++) {
        for (const struct tool_option *option = tool->options[list]; option->name; option++) {
            int width = printf("  --%s %s", option->name, option->argument ?: "");
            printf("%*s%s\n", RT_MAX(HELP_COLUMN - width, 1), "", option->help);
        }
    }
    printf("%-*sshow the version\n%-*sshow this help\n\nExamples:\n%s", HELP_COLUMN, "  --version",
           HELP_COLUMN, "  -h, --help", tool->examples);
}

static const struct tool_option *find_option(const struct tool *tool, const char *word)
{
    static const char *const short_forms[][2] = { { "-q", "--quiet" }, { "-v", "--verbose" } };
    const char *name = word;

    for (size_t i = 0; i < RT_COUNT(short_forms); i++)
        name = strcmp(word, short_forms[i][0]) ? name : short_forms[i][1];
    size_t length = strcspn(name + 2, "=");
    for (size_t list = 0; name[1] == '-' && list < RT_COUNT(tool->options) && tool->options[list]; list++)
        for (const struct tool_option *option = tool->options[list]; option->name; option++)
            if (strlen(option->name) == length && !strncmp(option->name, name + 2, length))
                return option;
    tool_misuse("there is no option %s", word);
}

/* Returns how many further words it took. */
static int take_option(const struct tool *tool, char **words)
{
    if (!strcmp(words[0], "--help") || !strcmp(words[0], "-h")) {
        print_help(tool);
        exit(tool_finish());
    }
    if (!strcmp(words[0], "--version")) {
        printf("%s (retread) %s\n", program_invocation_short_name, retread_version());
        exit(tool_finish());
    }
    const struct tool_option *option = find_option(tool, words[0]);
    const char *equals = strchr(words[0], '=');
    bool takes_next = option->argument && !equals;

    if (equals && !option->argument)
        tool_misuse("--%s takes no value", option->name);
    if (takes_next && !words[1])
        tool_misuse("--%s needs %s", option->name, option->argument);
    option->action(option, takes_next ? words[1] : equals ? equals + 1 : NULL);
    return takes_next;
}

const char *tool_start(const struct tool *tool, int argc, char **argv)
{
    const char *operand = NULL;

    for (int i = 1; i < argc; i++) {
        if (argv[i][0] == '-' && argv[i][1])
            i += take_option(tool, argv + i);
        else if (operand || !tool->operand)
            tool_misuse("unexpected operand '%s'", argv[i]);
        else
            operand = argv[i];
    }
    if (tool->operand && !operand)
        tool_misuse("%s is missing", tool->operand);
    return operand;
}
