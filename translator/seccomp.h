/* Runs a seccomp filter, before the program installs it, on the system calls that the translator makes. */
#ifndef TRANSLATOR_SECCOMP_H
#define TRANSLATOR_SECCOMP_H

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "system.h"

/* The filter's instructions are in the program's memory. One that reads the call's address allows nothing. */
bool filter_allows(const struct sock_fprog *filter, const struct seccomp_data *call);
/* Whether the translator can work under the struct sock_fprog at this address in the program's memory. */
bool filter_allows_translator(uint64_t address);

#endif
