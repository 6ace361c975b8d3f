#ifndef FUZZ_TRANSLATOR_COPIES_H
#define FUZZ_TRANSLATOR_COPIES_H

#include <stddef.h>
#include <stdint.h>

/*
 * Has the translator copy each instruction in turn to `cache.code`, and requires that the copy does what the
 * original does at `address`. RT_X86_LOOKAHEAD readable bytes must follow the code.
 */
void check_copies(const uint8_t *code, size_t size, uint64_t address);

#endif
