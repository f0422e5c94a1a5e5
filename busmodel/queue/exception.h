/* busmodel/queue/exception.h: how a queue gets rid of an entry that it cannot deliver. Finding the
 * exception destination takes routing, so routing/dead_letter.h does the work. */
#pragma once
#include "busmodel/queue/queue.h"

/* The bus's own codes, as JMS_IBM_ExceptionReason carries them. */
typedef enum {
    REASON_GENERAL = 1,
    REASON_NOT_FOUND = 15,
    REASON_SEND_DISALLOWED = 17,
    REASON_NOT_AUTHORIZED = 18,
    REASON_ATTEMPTS_EXHAUSTED = 35,
    REASON_FOREIGN_BUS_NOT_FOUND = 38,
    REASON_ROUTE_TOO_LONG = 43,
} Reason;

typedef struct ExceptionHandler {
    /* As dead_letter_entry. */
    bool (*dead_letter)(Queue *queue, Entry *entry, const char *exception, Reason reason,
                        const char *text);
} ExceptionHandler;
