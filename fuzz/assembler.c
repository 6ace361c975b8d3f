/*
 * Stands in for every program that the library would start. As yasm, it takes its answers from the source:
 * the parts after the lines of PART_MARK are its map, its messages, and its wait status.
 */
#include "fuzz.h"

#include <spawn.h>
#include <sys/resource.h>

#define PART_MARK "\n;;;\n"

static int source_fd, messages_fd, wait_status;

static int descriptor_of(const char *path)
{
    return (int)strtol(strrchr(path, '/') + 1, NULL, 10);
}

static void answer(int fd, const char *text)
{
    REQUIRE(write(fd, text, strlen(text)) == (ssize_t)strlen(text));
}

/* Ends a part, and gives the next one. */
static char *cut_part(char *part)
{
    char *mark = strstr(part, PART_MARK);
    if (!mark)
        return part + strlen(part);
    *mark = '\0';
    return mark + strlen(PART_MARK);
}

int confined_posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *actions, int fd, int child_fd)
{
    (void)actions;
    source_fd = child_fd == STDIN_FILENO ? fd : source_fd;
    messages_fd = child_fd == STDERR_FILENO ? fd : messages_fd;
    return 0;
}

int confined_posix_spawnp(pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char **arguments, char **environment)
{
    enum { CODE_ARGUMENT = 4, MAP_ARGUMENT = 9 };
    (void)actions, (void)attributes, (void)environment;
    REQUIRE(!strcmp(program, "yasm") &&
            !strncmp(arguments[MAP_ARGUMENT], "--mapfile=", strlen("--mapfile=")));

    off_t size = lseek(source_fd, 0, SEEK_END);
    RT_AUTO_FREE char *source = calloc(size + 1, 1);
    REQUIRE(source && pread(source_fd, source, size, 0) == size);

    char *map = cut_part(source), *messages = cut_part(map), *status = cut_part(messages);
    answer(descriptor_of(arguments[CODE_ARGUMENT]), source);
    answer(descriptor_of(arguments[MAP_ARGUMENT]), map);
    answer(messages_fd, messages);
    wait_status = (int)strtol(status, NULL, 0);
    *child = 0;
    return 0;
}

pid_t confined_waitpid(pid_t child, int *status, int options)
{
    (void)options;
    *status = wait_status;
    return child;
}

int confined_prlimit(pid_t child, int resource, const struct rlimit *limit, struct rlimit *old)
{
    (void)child, (void)resource, (void)limit, (void)old;
    return 0;
}
