/* store/database/files.h: private files and folders whose names survive a power cut. */
#pragma once
#include "busmodel/base/base.h"

/* Reports errno as "cannot VERB PATH: reason", and returns false. */
bool files_fail(GError **error, const char *verb, const char *path);

/* With any missing parents. */
bool files_make_folder(const char *path, GError **error);

/* Returns a descriptor that holds the folder's lock until closed; or -1, with BUS_ERROR_IN_USE if
 * another process has it. */
int files_lock_folder(const char *path, GError **error);

/* Creates an empty file beside `path`, and returns its name. */
char *files_make_temporary(const char *path, GError **error);
/* Renames a temporary file that is already synced. */
bool files_publish(const char *temporary, const char *path, GError **error);

/* The names under which a restart would look for the files that are open now. Zeroed is empty. */
typedef struct {
    GHashTable *by_path;
} FileWatch;

/* Remembers which file `path` names now. */
bool files_watch(FileWatch *watch, const char *path, GError **error);
/* A path that now names another file, or none; NULL if all are in place. One system call each. */
const char *files_find_displaced(const FileWatch *watch);
void files_watch_clear(FileWatch *watch);

/* Makes the file's name survive a power cut. */
bool files_sync_parent(const char *path, GError **error);
/* A command run by root must leave a store that the service's user can open. */
bool files_give_to_folder_owner(const char *path, GError **error);

/* 0 for a file that is missing. */
uint64_t files_size(const char *path);
