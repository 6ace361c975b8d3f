/* One of many blocks of memory is freed too early. It prints that block's address. */
#include "common.h"

#include <stdio.h>
#include <stdlib.h>

static FUNCTION void evict(void *entry)
{
    free(entry); /* the early free */
    STAY();
}

int main(void)
{
    void *entries[20];

    for (int i = 0; i < 20; i++)
        entries[i] = malloc(100 + 32 * i);
    printf("%p\n", entries[7]);
    evict(entries[7]);
    return 0;
}
