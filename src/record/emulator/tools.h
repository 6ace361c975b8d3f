/* Finding QEMU and the plugin for it. */
#ifndef RT_RECORD_EMULATOR_TOOLS_H
#define RT_RECORD_EMULATOR_TOOLS_H

#include "record/emulator/area.h"

/* Fills in the setup's two paths, which hold in any working directory. */
enum retread_status rt_find_emulator(struct rt_area_setup *setup, struct retread_error *error);

/* The error for a QEMU that did not take the plugin. */
enum retread_status rt_fail_emulator_version(const char *emulator, struct retread_error *error);

/* For retread_ability_check(). */
enum retread_status rt_check_emulator(struct retread_error *finding);

#endif
