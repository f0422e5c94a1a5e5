/* store/read_ahead.h: has threads of its own bring segments into the kernel's cache, so that the
 * model's thread does not wait for the disk. Only a hint: nothing depends on what they read. */
#pragma once
#include "store/database/database.h"

typedef struct ReadAhead ReadAhead;

/* For the SQLite store in `data_dir`, which is borrowed. */
ReadAhead *read_ahead_new(const char *data_dir);
void read_ahead_free(ReadAhead *ahead);

/* Never waits. Does nothing unless the process has had to read from the disk of late. */
void read_ahead_request(ReadAhead *ahead, const uint64_t *segments, size_t count);
