#ifndef RT_RECORD_SOFTWARE_CHECK_H
#define RT_RECORD_SOFTWARE_CHECK_H

#include <retread/base.h>

/* The finding's message says what is there or, on failure, the cause and the remedy. */
enum retread_status rt_check_software(struct retread_error *finding);

enum retread_status rt_check_proc(struct retread_error *error);

/* Says why a command cannot be recorded, before any of it runs. */
enum retread_status rt_check_program(const char *program, struct retread_error *error);

#endif
