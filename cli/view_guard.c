#include "view_guard.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>

static bool make_key(char *key)
{
    uint64_t bits[2];

    if (getrandom(bits, sizeof bits, 0) != sizeof bits)
        return false;
    snprintf(key, CLI_KEY_LENGTH + 1, "%016lx%016lx", bits[0], bits[1]);
    return true;
}

bool cli_guard_init(struct cli_guard *guard)
{
    guard->has_launched = false;
    return make_key(guard->key) && make_key(guard->launch_key);
}

/*
 * A web page whose own name has been made to lead here still sends that name. The port may be any, since a
 * tunnel can change it.
 */
static bool is_loopback(const char *host)
{
    size_t length = strcspn(host, ":");
    const char *port = host + length + (host[length] == ':');

    return length == strlen("localhost") && !port[strspn(port, "0123456789")] &&
           (!strncasecmp(host, "localhost", length) || !strncmp(host, "127.0.0.1", length));
}

/* It takes the same time wherever they differ. */
static bool starts_with_key(const char *target, const char *key)
{
    unsigned difference = 0;

    if (target[0] != '/' || strnlen(target + 1, CLI_KEY_LENGTH) < CLI_KEY_LENGTH)
        return false;
    for (size_t i = 0; i < CLI_KEY_LENGTH; i++)
        difference |= (unsigned char)(target[1 + i] ^ key[i]);
    return !difference && (target[1 + CLI_KEY_LENGTH] == '/' || !target[1 + CLI_KEY_LENGTH]);
}

enum cli_verdict cli_guard_check(struct cli_guard *guard, const char *method, const char *host,
                                 const char *target, const char **rest)
{
    if (!host || !is_loopback(host))
        return CLI_WRONG_HOST;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return CLI_WRONG_METHOD;
    if (starts_with_key(target, guard->launch_key) && !atomic_exchange(&guard->has_launched, true))
        return CLI_REDIRECTED;
    if (!starts_with_key(target, guard->key))
        return CLI_WRONG_KEY;
    if (!target[1 + CLI_KEY_LENGTH])
        return CLI_REDIRECTED;
    *rest = target + 1 + CLI_KEY_LENGTH + 1;
    return CLI_ALLOWED;
}
