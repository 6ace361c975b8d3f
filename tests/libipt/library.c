#include "library.h"

#include "support/testing.h"

#include <dlfcn.h>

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
    return load(&library, SYSTEM_LIBIPT);
}
