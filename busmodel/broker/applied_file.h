/* busmodel/broker/applied_file.h: which configuration files a store has had, so that a machine
 * with an older one does not undo what another applied. It needs no clocks that agree. */
#pragma once
#include "busmodel/broker/broker.h"

#define RECORD_APPLIED_FILE "applied-file" /* One record, whose key is empty. */

/* How many different files have been applied in turn. `record` may be NULL. */
int64_t applied_file_serial(const json_t *record);

/* A process's own file. */
typedef struct {
    const Topology *topology;
    const char *node; /* Names the machine and its data folder. */
    bool stood_by;    /* Another process owned the store when this one read the file. */
    int64_t serial;   /* The store's at that time; negative if unknown. */
} LocalFile;

/* Whether `topology` is that of the newest file. */
bool applied_file_is(const Broker *broker, const Topology *topology);
/* Whether the store has a newer file than this. If so it remembers that, for later starts. */
bool applied_file_outranks(Broker *broker, const LocalFile *file);
/* Notes that this file is now the newest. */
void applied_file_note(Broker *broker, const Topology *topology, const char *node);
