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

bool transaction_has_work(const Transaction *transaction);

/* Both free the transaction. A commit that fails has rolled back. */
bool transaction_commit(Transaction *transaction, GError **error);
void transaction_rollback(Transaction *transaction);
/* A rollback that the client did not ask for. `outcome` is OUTCOME_LOST or OUTCOME_INTERRUPTED. */
void transaction_abandon(Transaction *transaction, Outcome outcome);

/* Adds the work of `later`, which is the same client's, and frees that. */
void transaction_merge(Transaction *transaction, Transaction *later);

/* An outcome that takes effect with the commit. */
typedef struct {
    EntryRef ref;
    Outcome outcome;
    Policy overrides;
    uint64_t application; /* The id of the consumer's; or 0. */
} Settlement;

/* Empties an array of them. Without a commit, each delivery counts as failed. */
void settlements_apply(Broker *broker, GArray *settlements, bool committed);

/* Like transaction_commit, but leaves the rest to the caller: `added` gets an EntryRef for each new
 * entry, to be hidden at once, and `settlements` gets those that are yet to be applied. */
bool transaction_prepare(Transaction *transaction, GArray *added, GArray *settlements,
                         GError **error);

typedef struct {
    const Bus *bus;
    const char *client;
    size_t bytes;
} TransactionSize;

/* The open transaction that has sent the most; zeroed if there is none. */
TransactionSize transactions_largest(const Broker *broker);

/* Rolls back those that are open for too long. */
void transactions_sweep(Broker *broker);
