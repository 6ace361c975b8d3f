#include "support/testing.h"

#include "base/arena.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char folder[PATH_MAX];
static struct rt_arena paths;

uint64_t test_random(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15ULL;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9ULL;
    value = (value ^ value >> 27) * 0x94d049bb133111ebULL;
    return value ^ value >> 31;
}

uint64_t test_below(uint64_t *state, uint64_t bound)
{
    return test_random(state) % bound;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    rt_arena_release(&paths);
}

const char *test_path(const char *name)
{
    char path[2 * PATH_MAX];
    if (!*folder) {
        snprintf(folder, sizeof folder, "%s/retread-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
        assert_non_null(mkdtemp(folder));
        atexit(remove_folder);
    }
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return rt_arena_text(&paths, path, strlen(path));
}

const char *test_file(const char *name, const void *bytes, size_t size)
{
    const char *path = test_path(name);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}
