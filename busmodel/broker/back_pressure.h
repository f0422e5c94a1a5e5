/* busmodel/broker/back_pressure.h: why producers get no credit, and who holds the most of what is
 * short. */
#pragma once
#include "busmodel/bus/bus.h"

typedef enum { SHORTAGE_NONE, SHORTAGE_MEMORY, SHORTAGE_DISK, SHORTAGE_COUNT } Shortage;

/* "memory" or "disk". */
const char *shortage_name(Shortage shortage);

typedef struct {
    Shortage shortage;
    const Bus *bus; /* Of the biggest holder; NULL, with the next two, if there is none. */
    char *holder;   /* "queue 'Orders'". */
    uint64_t bytes; /* An estimate. */
} BackPressure;

/* While something is short, this looks at every queue. */
BackPressure back_pressure_find(const Broker *broker);
void back_pressure_clear(BackPressure *pressure);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BackPressure, back_pressure_clear)

/* A sentence, for a shortage other than SHORTAGE_NONE. */
char *back_pressure_describe(const BackPressure *pressure, bool with_holder);

/* Logs when a shortage begins or ends. */
void back_pressure_watch(Broker *broker);
