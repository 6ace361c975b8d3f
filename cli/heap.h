#ifndef CLI_HEAP_H
#define CLI_HEAP_H

#include <retread/recording.h>

/* Sets the allocator up for decoding this recording. The library cannot, since that affects the whole
 * process. */
void cli_prepare_heap(const struct retread_recording *recording);

#endif
