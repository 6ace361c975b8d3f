#include "view_server.h"

#include "http_library.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_CONNECTIONS = 64, IDLE_SECONDS = 30, REQUEST_BYTES = RETREAD_VIEWER_LONGEST_QUESTION / 2 };

struct request {
    struct cli_server *server;
    int socket;
    bool has_headers;
    char target[]; /* as it was sent, with its query */
};

static void *begin_request(void *server, const char *target, struct MHD_Connection *connection)
{
    size_t size = strlen(target ?: "") + 1;
    struct request *request = malloc(sizeof *request + size);

    if (!request)
        return NULL;
    *request = (struct request){
        server, cli_http.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd
    };
    memcpy(request->target, target ?: "", size);
    return request;
}

static void end_request(void *server, struct MHD_Connection *connection, void **request,
                        enum MHD_RequestTerminationCode ending)
{
    (void)server, (void)connection, (void)ending;
    free(*request);
    *request = NULL;
}

static struct MHD_Response *response_of(const char *type, const char *bytes, size_t size)
{
    static const char *const headers[][2] = {
        { "Cache-Control", "no-store" },
        { "X-Content-Type-Options", "nosniff" },
        { "Referrer-Policy", "no-referrer" },
        { "Cross-Origin-Resource-Policy", "same-origin" },
        { "Content-Security-Policy", "frame-ancestors 'none'" },
    };
    struct MHD_Response *response =
        cli_http.create_response_from_buffer(size, (void *)bytes, MHD_RESPMEM_MUST_COPY);

    if (response)
        cli_http.add_response_header(response, "Content-Type", type);
    for (size_t i = 0; response && i < sizeof headers / sizeof *headers; i++)
        cli_http.add_response_header(response, headers[i][0], headers[i][1]);
    return response;
}

static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned code,
                                     struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    enum MHD_Result result = cli_http.queue_response(connection, code, response);
    cli_http.destroy_response(response);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned code, const char *reason)
{
    return send_response(connection, code, response_of("text/plain; charset=utf-8", reason, strlen(reason)));
}

static enum MHD_Result redirect(struct MHD_Connection *connection, const struct cli_guard *guard)
{
    struct MHD_Response *response = response_of("text/plain", "", 0);
    char location[CLI_KEY_LENGTH + 3];

    snprintf(location, sizeof location, "/%s/", guard->key);
    if (response)
        cli_http.add_response_header(response, "Location", location);
    return send_response(connection, MHD_HTTP_SEE_OTHER, response);
}

/* A browser closes the connection when the page gives up a request. */
static bool is_wanted(void *context)
{
    const struct request *request = context;
    struct pollfd client = { request->socket, POLLRDHUP };

    return !request->server->is_stopping && poll(&client, 1, 0) <= 0;
}

static enum MHD_Result answer(struct MHD_Connection *connection, struct request *request,
                              const char *question)
{
    struct retread_error error = { .message = "out of memory" };
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);

    if (!stream)
        return MHD_NO;
    enum retread_status status =
        retread_viewer_answer(request->server->viewer, question, is_wanted, request, stream, &error);
    if (fclose(stream) || !text)
        status = status ?: RETREAD_ERR_MEMORY;
    unsigned code = status == RETREAD_ERR_NOT_FOUND  ? MHD_HTTP_NOT_FOUND
                    : status == RETREAD_ERR_ARGUMENT ? MHD_HTTP_BAD_REQUEST
                                                     : MHD_HTTP_INTERNAL_SERVER_ERROR;
    enum MHD_Result result =
        status ? refuse(connection, code, error.message)
               : send_response(connection, MHD_HTTP_OK, response_of("application/json", text, size));
    free(text);
    return result;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the library gives the signature */
static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body, size_t *body_size,
                              void **state)
{
    struct cli_server *server = context;
    struct request *request = *state;
    const char *host = cli_http.lookup_connection_value(connection, MHD_HEADER_KIND, "Host"), *rest;

    (void)path, (void)version, (void)body;
    if (!request || *body_size)
        return MHD_NO;
    /* An answer to the first call would close the connection, which suits only a request that may have a
     * body. */
    if (!request->has_headers && strcmp(method, "GET") == 0) {
        request->has_headers = true;
        return MHD_YES;
    }
    switch (cli_guard_check(&server->guard, method, host, request->target, &rest)) {
    case CLI_ALLOWED: break;
    case CLI_REDIRECTED: return redirect(connection, &server->guard);
    case CLI_WRONG_METHOD: return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET is allowed.");
    case CLI_WRONG_HOST:
        return refuse(connection, MHD_HTTP_FORBIDDEN, "The host must be 127.0.0.1 or localhost.");
    case CLI_WRONG_KEY:
        return refuse(connection, MHD_HTTP_FORBIDDEN, "Use the whole address that 'retread view' printed.");
    }
    if (!*rest)
        return send_response(connection, MHD_HTTP_OK,
                             response_of("text/html; charset=utf-8", server->page, server->page_size));
    return server->viewer ? answer(connection, request, rest)
                          : refuse(connection, MHD_HTTP_NOT_FOUND, "there is no such question");
}

/* Gives the socket, or -1 with errno. */
static int listen_on(uint16_t *port)
{
    struct sockaddr_in address = { AF_INET, htons(*port), { htonl(INADDR_LOOPBACK) } };
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (listener >= 0 && (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
                          bind(listener, (struct sockaddr *)&address, size) || listen(listener, SOMAXCONN) ||
                          getsockname(listener, (struct sockaddr *)&address, &size))) {
        int cause = errno;
        close(listener);
        errno = cause;
        return -1;
    }
    *port = ntohs(address.sin_port);
    return listener;
}

enum retread_status cli_server_start(struct cli_server *server, uint16_t port, struct retread_error *error)
{
    enum retread_status status = cli_http_load(error);

    if (status != RETREAD_OK)
        return status;
    server->port = port;
    int listener = cli_guard_init(&server->guard) ? listen_on(&server->port) : -1;

    if (listener >= 0)
        server->daemon = cli_http.start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, handle,
            server, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_URI_LOG_CALLBACK, begin_request, server,
            MHD_OPTION_NOTIFY_COMPLETED, end_request, server, MHD_OPTION_CONNECTION_LIMIT,
            (unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
            MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_BYTES, MHD_OPTION_END);
    if (server->daemon)
        return RETREAD_OK;
    *error = (struct retread_error){ RETREAD_ERR_IO, RETREAD_NO_POSITION };
    snprintf(error->message, sizeof error->message, "cannot listen on 127.0.0.1:%u: %s%s", port,
             strerror(errno), port ? "; choose another --port, or leave it out" : "");
    return RETREAD_ERR_IO;
}

void cli_server_stop(struct cli_server *server)
{
    server->is_stopping = true;
    if (server->daemon)
        cli_http.stop_daemon(server->daemon);
    server->daemon = NULL;
}
