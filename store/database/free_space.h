/* store/database/free_space.h: which blocks of the body file are unused. It does no I/O. */
#pragma once
#include "busmodel/base/base.h"

/* Bytes of the file. */
typedef struct {
    uint64_t place, size;
} Extent;

typedef struct {
    GTree *runs;    /* Extent, by place; none touches another. */
    uint64_t bytes; /* In `runs`. */
    uint64_t end;   /* Of the file. */
    uint64_t cursor;
    uint64_t no_fit; /* No run is this large; or 0. */
} FreeSpace;

void free_space_init(FreeSpace *space, uint64_t end);
void free_space_clear(FreeSpace *space);

/* Takes the next run that fits, so that writes are mostly in sequence; or else grows the file. */
Extent free_space_take(FreeSpace *space, uint64_t size);
/* The same, only from a run that starts before `limit`. False if there is none. */
bool free_space_take_before(FreeSpace *space, uint64_t size, uint64_t limit, Extent *taken);
void free_space_give(FreeSpace *space, Extent extent);

/* Moves the end back over unused bytes, by `most` at most. Returns whether it moved. */
bool free_space_cut_end(FreeSpace *space, uint64_t most);
