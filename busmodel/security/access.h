/* busmodel/security/access.h: the bus's roles. While no user exists, everybody holds every role. */
#pragma once
#include "busmodel/topology/topology.h"

typedef enum {
    ROLE_CONNECT,
    ROLE_SEND,
    ROLE_RECEIVE,
    ROLE_BROWSE,
    ROLE_CREATE_TEMPORARY,
    ROLE_ADMINISTER,
} Role;

/* Whether any user exists. */
bool access_enforced(const Broker *broker);

/* `path` holds the definitions that an address passed through, in order: aliases, then the queue
 * or topic space, or the foreign destination (if any) and foreign bus. It is empty for a role on
 * the bus itself. The first that sets the role decides, else the bus. `topic` is the published
 * topic, or NULL. */
bool access_check(const Bus *bus, const Identity *who, Role role, Definition *const *path,
                  size_t length, const char *topic, GError **error);

/* For an existing temporary destination, whose random name is the permission to reply to it:
 * sending takes no role, and consuming takes ROLE_CREATE_TEMPORARY. */
bool access_check_temporary(const Bus *bus, const Identity *who, Role role, GError **error);

/* Whether `who` may attach a subscription with this pattern; `path` is as above. */
bool access_check_subscribe(const Bus *bus, const Identity *who, Definition *const *path,
                            size_t length, const char *pattern, GError **error);

/* Embedded in a Subscription as `access`. Zeroed means not known yet. */
typedef struct {
    bool known;
    uint64_t generation;
    bool granted; /* Its owner may receive from the topic space, through the alias that it used. */
} AccessCache;

/* Whether a publication on `topic` may go to this subscription, as wildcards can span subtrees
 * with different roles. Asked for each match while roles are enforced. */
bool access_allows_publication(Subscription *subscription, const char *topic);

/* Whether `who` may connect, and act as the link from bus `peer`. */
bool access_check_peer(const Bus *bus, const Identity *who, const char *peer, GError **error);
