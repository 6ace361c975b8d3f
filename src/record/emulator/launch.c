#include "record/emulator/launch.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* The kernel's limits. */
enum { SCRIPT_LINE = 256, MOST_INTERPRETERS = 5 };

static char *copy(struct rt_launch *launch, const char *text)
{
    return rt_arena_text(&launch->texts, text, strlen(text));
}

static bool prepend(rt_words *words, char *word)
{
    if (!word || !RT_PUSH(words, word))
        return false;
    memmove(words->items + 1, words->items, (words->count - 1) * sizeof word);
    words->items[0] = word;
    return true;
}

static int read_start(struct rt_launch *launch, char start[static SCRIPT_LINE])
{
    struct stat file;
    if (stat(launch->program, &file) || eaccess(launch->program, X_OK))
        return errno;
    if (!S_ISREG(file.st_mode))
        return EACCES;
    launch->privileged = (file.st_mode & S_ISUID && file.st_uid != geteuid()) ||
                         (file.st_mode & S_ISGID && file.st_gid != getegid());

    RT_AUTO_CLOSE int fd = open(launch->program, O_RDONLY | O_CLOEXEC);
    memset(start, 0, SCRIPT_LINE);
    ssize_t size = fd < 0 ? -1 : read(fd, start, SCRIPT_LINE - 1);
    launch->is_text = size == (ssize_t)strlen(start);
    return size < 0 ? errno : 0;
}

static int check_elf(const char *start)
{
    Elf64_Ehdr header;
    memcpy(&header, start, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return ENOEXEC;
    return header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == EM_X86_64 ? 0 : ELIBBAD;
}

/* `line` follows "#!". The arguments become: the interpreter, the rest of the line if any, the script. */
static int enter_interpreter(struct rt_launch *launch, char *line, rt_words *words)
{
    char *end = strchrnul(line, '\n');
    while (end > line && strchr(" \t", end[-1]))
        end--;
    *end = '\0';

    char *interpreter = line + strspn(line, " \t"), *gap = interpreter + strcspn(interpreter, " \t");
    char *argument = gap + strspn(gap, " \t");
    bool has_argument = *argument;
    *gap = '\0';
    if (!*interpreter)
        return ENOEXEC;
    words->items[0] = (char *)launch->program;
    if ((has_argument && !prepend(words, copy(launch, argument))) ||
        !prepend(words, copy(launch, interpreter)))
        return ENOMEM;
    launch->program = words->items[0];
    return 0;
}

static int follow_scripts(struct rt_launch *launch, rt_words *words)
{
    char start[SCRIPT_LINE];
    for (int depth = 0; depth <= MOST_INTERPRETERS; depth++) {
        int failure = read_start(launch, start);
        if (failure || strncmp(start, "#!", 2) != 0)
            return failure ? failure : check_elf(start);
        failure = enter_interpreter(launch, start + 2, words);
        if (failure)
            return failure;
    }
    return ELOOP;
}

/* QEMU reads two commas as one that belongs to the value. */
static char *append_value(char *end, const char *text, size_t most)
{
    for (size_t i = 0; i < most && text[i]; i++) {
        *end++ = text[i];
        if (text[i] == ',')
            *end++ = ',';
    }
    return end;
}

static char *plugin_option(struct rt_launch *launch, const char *plugin, int area_id, const char *name)
{
    char *option = rt_arena_alloc(&launch->texts, 2 * (strlen(plugin) + RT_NAME_SIZE) + 64);
    if (!option)
        return NULL;
    char *end = append_value(stpcpy(option, "file="), plugin, PATH_MAX);
    end += sprintf(end, ",area=%d,name=", area_id);
    append_value(end, name, RT_NAME_SIZE - 1);
    return option;
}

/* These would act on QEMU itself. Its -E option hands them to the program alone, but splits at commas. */
static bool is_for_program_only(const char *variable)
{
    return (!strncmp(variable, "LD_", 3) || !strncmp(variable, "QEMU_", 5)) && strchr(variable, '=') &&
           !strchr(variable, ',');
}

/* QEMU reverses the environment, so it gets a reversed one. */
static bool add_environment(struct rt_launch *launch, char *const *environment)
{
    size_t count = 0;
    while (environment && environment[count])
        count++;
    while (count--) {
        char *variable = environment[count];
        bool added = is_for_program_only(variable)
                         ? RT_PUSH(&launch->arguments, "-E") && RT_PUSH(&launch->arguments, variable)
                         : RT_PUSH(&launch->environment, variable);
        if (!added)
            return false;
    }
    return RT_PUSH(&launch->environment, NULL);
}

static bool add_words(rt_words *words, char *const *more, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!RT_PUSH(words, more[i]))
            return false;
    return true;
}

static bool build_command(struct rt_launch *launch, const struct rt_area_setup *setup, char *plugin,
                          const rt_words *words, char *const *environment)
{
    char *before[] = { (char *)setup->emulator, "-plugin", plugin, "-0", words->items[0] };
    char *after[] = { "--", (char *)launch->program };
    return plugin && add_words(&launch->arguments, before, RT_COUNT(before)) &&
           add_environment(launch, environment) && add_words(&launch->arguments, after, RT_COUNT(after)) &&
           add_words(&launch->arguments, words->items + 1, words->count - 1) &&
           RT_PUSH(&launch->arguments, NULL);
}

int rt_launch_prepare(struct rt_launch *launch, const struct rt_area_setup *setup, int area_id,
                      const char *path, char *const *arguments, char *const *environment)
{
    rt_words words = { 0 };
    size_t count = 0;

    *launch = (struct rt_launch){ .program = path };
    while (arguments && arguments[count])
        count++;
    bool copied = count ? add_words(&words, arguments, count) : RT_PUSH(&words, "");
    int failure = copied ? follow_scripts(launch, &words) : ENOMEM;
    if (!failure) {
        char *plugin = plugin_option(launch, setup->plugin, area_id, basename(path));
        failure = build_command(launch, setup, plugin, &words, environment) ? 0 : ENOMEM;
    }
    RT_RELEASE(&words);
    return failure;
}

void rt_launch_release(struct rt_launch *launch)
{
    RT_RELEASE(&launch->arguments);
    RT_RELEASE(&launch->environment);
    rt_arena_release(&launch->texts);
}
