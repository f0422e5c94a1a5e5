/* tests/powercut/folder.h: which names in the store's folder are synced. A file that was created,
 * renamed or deleted since the folder's last sync may have its old name after a power cut. */
#pragma once
#include <glib.h>

/* The names that `path` has now count as synced. */
void folder_watch(const char *path);
void folder_synced(void);
/* Puts some of the names that have changed back as they were. */
void folder_lose_unsynced(GRand *random);
/* Removes the copies that this keeps beside `path`. */
void folder_forget(const char *path);
void folder_empty(const char *path);
