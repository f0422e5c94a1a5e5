/* store/readers.h: threads that read segments and chunks, so that the model's thread never waits
 * for the disk or the database server. Called from the model's thread. */
#pragma once
#include "store/parts.h"

typedef struct Readers Readers;

/* `options` is copied. Each answer adds to the eventfd `news`. Threads start as they are needed. */
Readers *readers_new(const StoreOptions *options, int news);
void readers_free(Readers *readers);

void readers_request(Readers *readers, uint64_t part);
typedef struct {
    Part part;
    char *failure; /* Why it could not be read, if that was not damage; or NULL. */
} ReadAnswer;
/* An array of ReadAnswer for the caller to unref; or NULL. */
GArray *readers_collect(Readers *readers);

/* After the writer has recovered: the old connections may lead to the wrong server. */
void readers_reconnect(Readers *readers);
