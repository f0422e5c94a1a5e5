/* bridge/foreign/profiles.h: what differs between the kinds of foreign bus, as rows of one table.
 */
#pragma once
#include "bridge/amqp/outgoing_link.h"
#include "busmodel/foreign/forward.h"

/* How a third-party broker names something that a link sends to or receives from. */
typedef struct {
    char *address;
    char *link_name;        /* NULL where any will do. */
    const char *capability; /* Or NULL. */
    bool durable;           /* A subscription that outlives the link. */
    uint32_t timeout;       /* The same in MQ Light's terms, in seconds. */
} RemoteTerminus;

void remote_terminus_clear(RemoteTerminus *node);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RemoteTerminus, remote_terminus_clear)

/* `foreign_bus` is the definition of the first hop. These fail for what the kind cannot reach. */
bool profile_target(const Definition *foreign_bus, const char *name, bool topic,
                    RemoteTerminus *node, GError **error);
bool profile_source(const Definition *foreign_bus, const char *from, RemoteTerminus *node,
                    GError **error);

/* The open's hostname; NULL for the host that was dialled. */
char *profile_hostname(const Definition *foreign_bus);

typedef enum { SEND_DELIVERED, SEND_RETRY, SEND_REFUSED } SendResult;
SendResult profile_classify(const BrokerProfile *profile, const Disposition *disposition,
                            bool topic);

/* A reference to `message` that carries an id which is the same each time that it is sent. */
Message *profile_identify(const BrokerProfile *profile, const Broker *broker, uint64_t entry,
                          Message *message);
