/*
 * libmicrohttpd, which is loaded when `retread view` starts its server. It brings GnuTLS with it, and linking
 * to it would make every other command start several times more slowly.
 */
#ifndef CLI_HTTP_LIBRARY_H
#define CLI_HTTP_LIBRARY_H

#include <retread/base.h>

#include <microhttpd.h>

#define CLI_HTTP_FUNCTIONS(EACH)                                                                             \
    EACH(start_daemon);                                                                                      \
    EACH(stop_daemon);                                                                                       \
    EACH(get_connection_info);                                                                               \
    EACH(lookup_connection_value);                                                                           \
    EACH(create_response_from_buffer);                                                                       \
    EACH(add_response_header);                                                                               \
    EACH(queue_response);                                                                                    \
    EACH(destroy_response)

/* cli_http.NAME is the library's MHD_NAME, once cli_http_load() has succeeded. */
extern struct cli_http_functions {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration */
#define CLI_HTTP_MEMBER(name) __typeof__(MHD_##name) *(name)
    CLI_HTTP_FUNCTIONS(CLI_HTTP_MEMBER);
#undef CLI_HTTP_MEMBER
} cli_http;

enum retread_status cli_http_load(struct retread_error *error);

#endif
