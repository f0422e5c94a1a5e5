/* busmodel/transaction/transaction.h: local transactions. Their work stays in memory until the
 * commit puts all of it into one batch. */
#pragma once
#include "busmodel/queue/consumer.h"
#include "busmodel/routing/publish.h"

typedef struct Transaction Transaction;

/* `who` and `client` are borrowed. `bytes` counts what this client's open transactions hold. */
Transaction *transaction_new(Bus *bus, const Identity *who, const char *client, size_t *bytes);

/* `link` is copied. Past a limit this fails, and so will the commit. */
bool transaction_send(Transaction *transaction, const RouteRequest *link, Message *message,
                      GError **error);

/* Makes the commit fail, because part of the work was refused. */
void transaction_set_rollback_only(Transaction *transaction, const GError *cause);

/* Takes over an entry from its consumer. */
void transaction_settle(Transaction *transaction, Consumer *consumer, Entry *entry,
                        Outcome outcome);

/* Both free the transaction. A commit that fails has rolled back. */
bool transaction_commit(Transaction *transaction, GError **error);
void transaction_rollback(Transaction *transaction);

/* Rolls back those that are open for too long. */
void transactions_sweep(Broker *broker);
