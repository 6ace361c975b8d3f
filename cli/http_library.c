#include "http_library.h"

#include <dlfcn.h>
#include <stdio.h>

struct cli_http_functions cli_http;

enum retread_status cli_http_load(struct retread_error *error)
{
    /* packaging/debian/control names the package of this version. */
    void *library = dlopen("libmicrohttpd.so.12", RTLD_NOW);
    bool is_loaded = library;

#define FIND(name) is_loaded = is_loaded && (cli_http.name = dlsym(library, "MHD_" #name))
    CLI_HTTP_FUNCTIONS(FIND);
    if (is_loaded)
        return RETREAD_OK;
    *error = (struct retread_error){ RETREAD_ERR_IO, RETREAD_NO_POSITION };
    snprintf(error->message, sizeof error->message,
             "cannot load the HTTP server: %s; install libmicrohttpd, or use 'retread report'", dlerror());
    return RETREAD_ERR_IO;
}
