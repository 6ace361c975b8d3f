#include "library.h"

#include "support/testing.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { SKIPPED = 77 }; /* for CTest */

static const struct library *load(struct library *library, const char *path)
{
    if (library->errstr)
        return library;

    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        fail_msg("%s", dlerror());
#define RESOLVE(name) assert_non_null(library->name = dlsym(handle, "pt_" #name));
    LIBIPT_FUNCTIONS(RESOLVE)
    return library;
}

const struct library *our_library(void)
{
    static struct library library;
    return load(&library, OUR_LIBIPT);
}

const struct library *system_library(void)
{
    static struct library library;
    struct pt_version version = load(&library, SYSTEM_LIBIPT)->library_version();

    /* Ours has the behaviour of 2.0. Later versions give other events, in another order. */
    if (version.major != 2 || version.minor != 0) {
        printf("skipped 'needs libipt 2.0 to compare with, and this system has %d.%d'\n", version.major,
               version.minor);
        exit(SKIPPED);
    }
    return &library;
}
