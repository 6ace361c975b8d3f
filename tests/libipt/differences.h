/* Recognizes the differences between the two libraries that the manual lists. */
#ifndef TESTS_LIBIPT_DIFFERENCES_H
#define TESTS_LIBIPT_DIFFERENCES_H

#include "sample.h"

/* Whether a packet that starts between the PSB and `last` cannot follow those before it. */
bool has_misordered_packets(const struct sample *sample, uint64_t psb, uint64_t last);

/* For transcripts that differ: how the manual's row for their first difference starts, or NULL. */
const char *explain_difference(const struct sample *sample, const char *ours, const char *theirs);

#endif
