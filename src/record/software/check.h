#ifndef RT_RECORD_SOFTWARE_CHECK_H
#define RT_RECORD_SOFTWARE_CHECK_H

#include <retread/base.h>

/* The finding's message says what is there or, on failure, the cause and the remedy. */
enum retread_status rt_check_software(struct retread_error *finding);

#endif
