/* busmodel/topology/remote_address.h: a queue or topic of a foreign bus, as that kind of broker
 * writes it. `foreign_bus` is always the definition of the first hop. */
#pragma once
#include "busmodel/topology/address.h"
#include "busmodel/topology/profile.h"

/* What a link sends to or receives from. */
typedef struct {
    char *address;
    char *link_name;        /* NULL where any will do. */
    const char *capability; /* Or NULL. */
    bool durable;           /* A subscription that outlives the link. */
    uint32_t timeout;       /* The same in MQ Light's terms, in seconds. */
    bool subscribes;        /* Attaching makes a subscription, which is ours to remove. */
} RemoteTerminus;

void remote_terminus_clear(RemoteTerminus *terminus);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RemoteTerminus, remote_terminus_clear)

/* These fail for what the kind cannot reach. `from` is a pull's. */
bool remote_target(const Definition *foreign_bus, const char *name, bool topic,
                   RemoteTerminus *terminus, GError **error);
bool remote_source(const Definition *foreign_bus, const char *from, RemoteTerminus *terminus,
                   GError **error);

/* The reverse of remote_target: the name in one of the broker's addresses. `topic` is changed
 * where the address shows the type. */
char *remote_name(const Definition *foreign_bus, const char *address, bool *topic);

/* The open's hostname; NULL for the host in the URL. */
char *remote_hostname(const Definition *foreign_bus);
