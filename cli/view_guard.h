/* Which requests `retread view` takes. Any program or web page on this machine can reach its port. */
#ifndef CLI_VIEW_GUARD_H
#define CLI_VIEW_GUARD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { CLI_KEY_LENGTH = 32 };

struct cli_guard {
    char key[CLI_KEY_LENGTH + 1];
    /* Other users can read a browser's command line, so that gets a key which leads to the real one only
     * once. */
    char launch_key[CLI_KEY_LENGTH + 1];
    atomic_bool has_launched;
};

/* Makes random keys. False, with errno, if it cannot. */
bool cli_guard_init(struct cli_guard *guard);

enum cli_verdict { CLI_ALLOWED, CLI_REDIRECTED, CLI_WRONG_HOST, CLI_WRONG_KEY, CLI_WRONG_METHOD };

/* `host` is NULL without such a header. If the request is allowed, *rest is what follows "/KEY/" in `target`.
 */
enum cli_verdict cli_guard_check(struct cli_guard *guard, const char *method, const char *host,
                                 const char *target, const char **rest);

#endif
