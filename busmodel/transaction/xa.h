/* busmodel/transaction/xa.h: a client's two-phase requests, as docs/xa.md describes them. A request
 * is a message, which is carried out on a local transaction's work in place of its commit. */
#pragma once
#include "busmodel/transaction/branch.h"

#define XA_ADDRESS "$xa"
enum { XA_REQUEST_BYTES = 4096 };

/* Embedded in its owner, who fills the first group. */
typedef struct {
    Bus *bus;
    const Identity *who;
    const char *client;

    GHashTable *suspended; /* Transaction by XID; made on first use. */
} XaClient;

/* Frees `transaction`. On failure, which is an XA_ERROR whose text starts with the code's name, its
 * work has rolled back. Success must wait for the next commit. */
bool xa_execute(XaClient *client, const Message *request, Transaction *transaction, GError **error);

/* The XIDs that the client may complete or forget, as a message with one on each line. */
Message *xa_recover(const XaClient *client);

guint xa_suspended_count(const XaClient *client);
/* Rolls back what is suspended. */
void xa_client_clear(XaClient *client);
