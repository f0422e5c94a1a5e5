/* tests/powercut/life.h: one run of the real model on the real store, from start-up to its end. */
#pragma once
#include "disk.h"
#include "ledger.h"

typedef struct {
    const char *folder;
    DiskPlan disk;
    unsigned rounds; /* Commits of new work. */
    bool cramped;    /* Short of space, so the store checkpoints and shrinks at each commit. */
    bool closes;     /* It stops cleanly before the power goes. */
} Life;

/* Checks the store against the ledger, then works. For a child process: it ends by SIGKILL if the
 * fault happened, with status 0 if it did not, or with a finding. */
G_GNUC_NORETURN void life_run(const Life *life, Ledger *ledger);
