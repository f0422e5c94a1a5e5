/* tests/powercut/disk.h: a VFS under SQLite that knows which writes are synced, and misbehaves.
 * It covers the contents and sizes of files; their names are taken to be durable. */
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
    bool ignore_syncs;
} DiskPlan;

/* Becomes SQLite's default VFS. Once in a process. */
void disk_install(const DiskPlan *wanted);

/* Whether the planned fault has happened. */
bool disk_has_struck(void);

G_GNUC_NORETURN void disk_cut_power(void);
