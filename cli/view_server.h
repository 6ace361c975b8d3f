/* The HTTP server of `retread view`. It listens on the loopback address only, and opens no file by request.
 */
#ifndef CLI_VIEW_SERVER_H
#define CLI_VIEW_SERVER_H

#include "view_guard.h"

#include <retread/viewer.h>

struct cli_server {
    /* Set these three, and zero the rest. */
    struct retread_viewer *viewer; /* NULL if the page holds its own data */
    char *page;
    size_t page_size;

    struct cli_guard guard;
    uint16_t port;
    atomic_bool is_stopping;
    struct MHD_Daemon *daemon;
};

/* A `port` of 0 takes any that is free. Each connection gets a thread. */
enum retread_status cli_server_start(struct cli_server *server, uint16_t port, struct retread_error *error);
/* Cancels the answers that are under way, and waits for their threads. */
void cli_server_stop(struct cli_server *server);

#endif
