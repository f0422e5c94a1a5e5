/* tests/powercut/disk.h: takes the place of the C library's writes and syncs, for SQLite and the
 * body file alike. It knows what is synced, and misbehaves. folder.h does the same for names. */
#pragma once
#include <glib.h>
#include <stdbool.h>

typedef enum {
    DISK_POWER_CUT, /* Each unsynced write is kept, dropped or torn, and the process dies. */
    DISK_KILL,      /* The process dies. */
    DISK_ERROR,     /* The write or sync fails; a file whose sync failed never syncs again. */
    DISK_FULL,      /* Several writes find no space. */
    DISK_FAULTS,
} DiskFault;

typedef struct {
    DiskFault fault;
    unsigned at; /* Which write or sync, from 1; 0 for none. */
    guint32 seed;
    const char *ignore_syncs; /* Of the files whose names end so, or "folder"; or NULL. */
} DiskPlan;

/* Once in a process. */
void disk_install(const DiskPlan *wanted, const char *folder);

/* Whether the planned fault has happened. */
bool disk_has_struck(void);

G_GNUC_NORETURN void disk_cut_power(void);
