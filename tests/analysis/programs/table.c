/* A server whose requests vary in many cheap ways. One in a thousand makes its table grow. */
#include "common.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

enum { REQUESTS = 5000, KEYS_A_SIZE = 1000 };

struct entry {
    struct entry *next;
    unsigned key;
};

static struct entry entries[REQUESTS], **buckets;
static unsigned bucket_count, entry_count;

static FUNCTION unsigned hash(unsigned key)
{
    return key * 2654435761U >> 7;
}

static FUNCTION void rehash(void)
{
    bucket_count += KEYS_A_SIZE;
    free(buckets);
    buckets = calloc(bucket_count, sizeof *buckets);
    for (unsigned i = 0; i < entry_count; i++) {
        struct entry **bucket = &buckets[hash(entries[i].key) % bucket_count];
        entries[i].next = *bucket;
        *bucket = &entries[i];
    }
}

static FUNCTION void insert(unsigned key)
{
    struct entry *entry = &entries[entry_count++];

    entry->key = key;
    if (entry_count == bucket_count) /* the table is full */
        rehash();
    STAY();
}

static FUNCTION int find_command(const char *name)
{
    static const char *const names[] = { "get", "getrange", "getset", "set", "setex", "setnx" };
    int index = 0;

    while (strcasecmp(names[index], name) != 0)
        index++;
    return index;
}

static FUNCTION void checksum(int length)
{
    for (int i = 0; i < length; i++) /* a round for each byte */
        sink += i;
}

static FUNCTION int handle(const char *command, unsigned key, int length)
{
    char reply[32];

    sink = find_command(command);
    checksum(length);
    insert(key);
    return snprintf(reply, sizeof reply, "%u", key >> key % 29) + 1;
}

static FUNCTION void from_client(const char *command, unsigned key)
{
    sink = handle(command, key, 5 + key % 40);
}

static FUNCTION void from_replica(const char *command, unsigned key)
{
    sink = handle(command, key, 60);
}

static FUNCTION void upload(int length)
{
    sink = find_command(length > 1000 ? "SETNX" : "get");
    checksum(length);
    STAY();
}

static FUNCTION void persist(int round)
{
    usleep(round == 7 ? 60000 : 1);
    STAY();
}

int main(void)
{
    static const char *const commands[] = { "SET", "set", "SETEX", "SetNx", "GETSET" };
    unsigned key = 1;

    rehash();
    for (int i = 0; i < REQUESTS; i++) {
        key = key * 1103515245 + 12345;
        (i % 10 ? from_client : from_replica)(commands[(key >> 16) % 5], key >> 4);
    }
    for (int i = 0; i < 21; i++) {
        upload(i == 13 ? 200000 : 100);
        persist(i);
    }
    return 0;
}
