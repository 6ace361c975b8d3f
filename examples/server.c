/*
 * A small key-value server with a rare slow path, for scripts/demo. Nearly every request is quick. Now and
 * then one finds the table too full, and has to wait while grow_table() moves every entry.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REQUESTS = 5000, FIRST_SLOTS = 512, KEYS = 100000, LINE_SIZE = 64 };

struct entry {
    char key[24];
    unsigned long value;
};

struct server {
    unsigned seed;
    struct entry *slots;
    size_t capacity, count, bytes_sent;
};

struct request {
    char verb[4];
    struct entry entry;
};

static uint32_t hash_key(const char *key)
{
    uint32_t hash = 2166136261U;
    for (; *key; key++)
        hash = (hash ^ (unsigned char)*key) * 16777619U;
    return hash;
}

/* The key's entry, or the free one where it belongs. */
static struct entry *find_slot(struct entry *slots, size_t capacity, const char *key)
{
    size_t at = hash_key(key) % capacity;
    while (slots[at].key[0] && strcmp(slots[at].key, key) != 0)
        at = (at + 1) % capacity;
    return &slots[at];
}

static void grow_table(struct server *server)
{
    struct entry *slots = server->slots + server->capacity;

    for (size_t i = 0; i < server->capacity; i++)
        if (server->slots[i].key[0])
            *find_slot(slots, 2 * server->capacity, server->slots[i].key) = server->slots[i];
    server->slots = slots;
    server->capacity *= 2;
}

static void store(struct server *server, const struct entry *entry)
{
    if (4 * server->count >= 3 * server->capacity)
        grow_table(server);

    struct entry *slot = find_slot(server->slots, server->capacity, entry->key);
    server->count += !slot->key[0];
    *slot = *entry;
}

static const char *read_word(const char *line, char *word, size_t size)
{
    size_t length = 0;
    for (; *line && *line != ' '; line++)
        if (length + 1 < size)
            word[length++] = *line;
    word[length] = '\0';
    return *line ? line + 1 : line;
}

static void parse_request(const char *line, struct request *request)
{
    line = read_word(line, request->verb, sizeof request->verb);
    line = read_word(line, request->entry.key, sizeof request->entry.key);
    request->entry.value = strtoul(line, NULL, 10);
}

static void send_reply(struct server *server, unsigned long value)
{
    char reply[LINE_SIZE];
    server->bytes_sent += snprintf(reply, sizeof reply, "OK %lu\r\n", value);
}

static void handle_request(struct server *server, const char *line)
{
    struct request request = { 0 };

    parse_request(line, &request);
    if (!strcmp(request.verb, "SET"))
        store(server, &request.entry);
    else
        request.entry.value = find_slot(server->slots, server->capacity, request.entry.key)->value;
    send_reply(server, request.entry.value);
}

/* Stands in for the network. */
static void receive_request(struct server *server, char line[LINE_SIZE])
{
    int number = rand_r(&server->seed);
    snprintf(line, LINE_SIZE, "%s user:%d %d", number % 3 ? "SET" : "GET", number % KEYS, number % 1000);
}

int main(void)
{
    /* Room for every size of the table, one after the other, so that no request waits for the kernel. */
    static struct entry pool[6 * REQUESTS];
    struct server server = { .seed = 1, .slots = pool, .capacity = FIRST_SLOTS };
    char line[LINE_SIZE];

    for (int i = 0; i < REQUESTS; i++) {
        receive_request(&server, line);
        handle_request(&server, line);
    }
    printf("served %d requests: %zu keys, %zu bytes sent\n", REQUESTS, server.count, server.bytes_sent);
    return 0;
}
