/* Alone in its file, so that a program that links it statically takes nothing else from the library. */
#include <retread/record.h>

#include "record/snapshot.h"

#define TEXT(...) #__VA_ARGS__
#define BYTES(list) ".byte " TEXT(list)

__attribute__((noinline)) void retread_snapshot(void)
{
    __asm__ volatile(BYTES(RT_SNAPSHOT_MARK)::: "memory");
}
