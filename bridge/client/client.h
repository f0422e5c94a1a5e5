/* bridge/client/client.h: an application's connection, and the kinds of link it attaches. */
#pragma once
#include "bridge/amqp/link.h"
#include "busmodel/queue/poison.h"
#include "busmodel/security/client_ids.h"
#include "busmodel/transaction/xa.h"

typedef struct {
    GHashTable *ids; /* See client_ids.h. */
    ClientIdHolder holder;
    Connection *connection;
    const ListenerDialect *dialect;
    char *id;       /* The container id, or the client id that it shares. */
    bool shares_id; /* With other connections, and so its durable subscriptions too. */

    /* Qpid JMS asks for the default outcome `modified`, yet closes a consumer only when it has
     * settled all that its application saw. JMS forbids counting the rest as delivered. */
    bool settles_all_seen;

    GQueue consumers;
    GQueue creators; /* Producers that made a temporary destination. */
    Application application;

    GHashTable *transactions;       /* By id; made on first use. */
    GHashTable *named_transactions; /* Some of those, by name; NULL if none. */
    uint64_t last_transaction;
    size_t transaction_bytes;
    XaClient xa;
} Client;

/* Takes over an accepted connection. Its bus and identity are set. */
void client_adopt(Connection *connection, const Open *open, GHashTable *ids,
                  const ListenerDialect *dialect);
/* After a change of topology or users: closes what is not allowed any more. */
void clients_review(Network *network);

/* What the capabilities of a terminus say that its address names. */
DestinationType terminus_type(const Terminus *terminus);
/* Makes the temporary destination that a terminus asks for, if any: a dynamic one gets its address,
 * and a source with capability temporary-queue may name its own. */
bool terminus_create(Client *client, Terminus *terminus, bool source, Destination **temporary,
                     GError **error);

bool producer_attach(Client *client, const Attach *attach, GError **error);
bool client_consumer_attach(Client *client, const Attach *attach, GError **error);
void producers_review(Client *client);
void client_consumers_review(Client *client);
void coordinator_attach(Client *client, const Attach *attach);

/* For a link to or from XA_ADDRESS. */
bool xa_attach(Client *client, const Attach *attach, GError **error);

/* NULL if there is no such transaction. */
Transaction *client_transaction(const Client *client, uint64_t id);

/* One that no id names. */
Transaction *client_new_transaction(Client *client);

/* For an open transaction. False if it has a name already, or another has this one. */
bool client_name_transaction(Client *client, uint64_t transaction, const char *name);
/* The work so far of the named transaction, which stays open. NULL if there is none. */
Transaction *client_take_work(Client *client, const char *name);

/* Makes the discharge of an open transaction carry out `request`. False if it has one already. */
bool client_set_xa_request(Client *client, uint64_t transaction, Message *request);

/* What an MQ Light client needs in order to read a publication. Returns a new reference. */
Message *mqlight_adapt(Message *message, bool escape_topic);
