/* tests/powercut/ledger.h: what clients were told, in memory that outlives the process.
 *
 * A unit is one send, acknowledgement or transaction: moves of messages from place to place. After
 * a crash every confirmed unit must have happened, and each other one wholly or not at all. */
#pragma once
#include "busmodel/message/message.h"

/* A message on its way over the link counts as at PLACE_FAR. */
typedef enum { PLACE_NOWHERE, PLACE_NEAR, PLACE_FAR } Place;

enum { LEDGER_MESSAGES = 1 << 16, UNIT_MOVES = 12, LEDGER_UNITS = 256 };
enum { LEDGER_BRANCHES = 1024 };

typedef struct {
    uint32_t message;
    Place to;
} Move;

typedef struct {
    Move moves[UNIT_MOVES];
    unsigned count;
} Unit;

typedef struct {
    uint32_t messages;                 /* Numbers given out. */
    uint8_t places[LEDGER_MESSAGES];   /* As confirmed. */
    Unit units[LEDGER_UNITS];          /* A ring, of those not confirmed. */
    unsigned units_begun, units_ended; /* They are confirmed in order. */

    /* A ring of what each branch does if it commits. A branch takes a message number too, which is
     * at PLACE_NEAR while it is prepared. */
    Unit branches[LEDGER_BRANCHES];
    unsigned branches_begun;
} Ledger;

/* Prints the finding and exits with status 1. */
G_GNUC_NORETURN void finding(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The same number always makes the same message. */
Message *ledger_message(uint32_t number);
/* A message that differs from the one sent is a finding. */
uint32_t ledger_number(const Ledger *ledger, const Message *message);

/* Call before the unit's batch is handed to the store. */
void ledger_begin(Ledger *ledger, const Unit *unit);
/* Confirms the units before `units_begun` had this value. */
void ledger_confirm(Ledger *ledger, unsigned begun);

/* Compares the ledger with the place where each message was `found`, and then adopts that. */
void ledger_reconcile(Ledger *ledger, const uint8_t *found);
