/* A bundle is made to be passed on. These keep it from giving away more than the recording and its code. */
#ifndef RT_RECORDING_BUNDLE_PRIVACY_H
#define RT_RECORDING_BUNDLE_PRIVACY_H

#include "recording/recording.h"

#include <stdio.h>

/* If the stream is a regular file, takes its permissions from those who may not read the recording. */
enum retread_status rt_bundle_restrict_access(const struct retread_recording *recording, FILE *stream,
                                              struct retread_error *error);

/* Fails if a path that the user named does not exist. The list ends with NULL, or is NULL. */
enum retread_status rt_bundle_check_included(const char *const *included, struct retread_error *error);

/*
 * A recording can name any file of the machine. This fails, with the reason, unless the binary's file holds
 * code or a list of functions, or lies at or under one of the paths that the user named.
 */
enum retread_status rt_bundle_admit_file(const struct retread_binary *binary, struct retread_section *file,
                                         const char *const *included, struct retread_error *error);

#endif
