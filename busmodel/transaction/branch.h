/* busmodel/transaction/branch.h: the prepared branches of two-phase transactions.
 *
 * Prepare puts a transaction's sends on their queues, hidden, and keeps what it consumed locked. A
 * record names those entries, so the decision only has to release or remove them. Whoever asks must
 * wait for the next commit before answering. */
#pragma once
#include "busmodel/paging/pager.h"
#include "busmodel/transaction/transaction.h"

#define RECORD_BRANCH "branch"

enum {
    BRANCHES_MAX = 100000,
    BRANCH_OLD_SECONDS = 60, /* From then on it needs an operator's attention. */
};

/* How a request fails, as the XA specification names it. */
#define XA_ERROR (xa_error_quark())
GQuark xa_error_quark(void);

typedef enum {
    XA_RBROLLBACK,
    XA_RETRY,
    XA_HEURCOM,
    XA_HEURRB,
    XAER_NOTA,
    XAER_DUPID,
    XAER_INVAL,
    XAER_PROTO,
    XAER_RMFAIL,
} XaError;

bool xa_fail(GError **error, XaError code, const char *text); /* Returns false. */

typedef enum { BRANCH_PREPARED, BRANCH_HEURISTIC_COMMIT, BRANCH_HEURISTIC_ROLLBACK } BranchState;
const char *branch_state_name(BranchState state);

/* A hidden entry. */
typedef struct {
    EntryRef ref;
    Message *cached; /* A reference, for the first seconds; or NULL. */
} PreparedSend;

/* To read only. */
typedef struct {
    uint64_t id;
    char *key, *bus, *xid, *user, *client; /* The last two may be NULL. */
    BranchState state;
    int64_t prepared_at;         /* Epoch milliseconds. */
    GArray *sends, *settlements; /* PreparedSend and Settlement; empty once it is decided. */
    bool caches;
    PageReader reader;
    GList node;
} Branch;

/* Every Branch, oldest first. */
const GQueue *broker_branches(const Broker *broker);
Branch *branch_find(const Bus *bus, const char *xid);
int64_t branch_age(const Broker *broker, const Branch *branch); /* Seconds. */
bool branch_belongs_to(const Bus *bus, const Branch *branch, const Identity *who);

/* Fails if a prepared branch holds an entry of `queue`. */
bool branches_check_untouched(const Queue *queue, GError **error);

/* A transaction manager's requests. They fail with XA_ERROR. */

/* Whether new work may be prepared or committed under this XID. */
bool branch_check_unused(const Bus *bus, const Identity *who, const char *xid, GError **error);
/* Frees `transaction`, which has rolled back if this fails. `xid` must be unused. */
bool branch_prepare(Bus *bus, const Identity *who, const char *client, const char *xid,
                    Transaction *transaction, GError **error);
/* Commits or rolls back. Repeating a recent request succeeds. */
bool branch_complete(Bus *bus, const Identity *who, const char *xid, bool commit, GError **error);
bool branch_forget(Bus *bus, const Identity *who, const char *xid, GError **error);

/* An operator's decision, which is kept until it is forgotten. The branch must be prepared. */
bool branch_decide(Broker *broker, Branch *branch, bool commit, GError **error);

/* The rest is for the model alone. */

typedef struct Branches Branches;
Branches *branches_new(Broker *broker);
void branches_free(Branches *branches);
/* Before the entries are loaded, and after. */
bool branch_restore(Broker *broker, json_t *record);
void branches_start(Broker *broker);
void branches_sweep(Broker *broker);
void branches_drop_bus(const Bus *bus);

/* Reads the prepared sends to foreign buses, which a commit needs in memory. */
void branches_load(Broker *broker);
