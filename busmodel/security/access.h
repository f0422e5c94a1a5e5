/* busmodel/security/access.h: the bus's roles. While login is off, everybody holds every role. */
#pragma once
#include "busmodel/security/identity.h"
#include "busmodel/topology/topology.h"

typedef enum {
    ROLE_CONNECT,
    ROLE_SEND,
    ROLE_RECEIVE,
    ROLE_BROWSE,
    ROLE_CREATE_TEMPORARY,
    ROLE_ADMINISTER,
} Role;

/* Whether login is on: a user exists, or a directory or tokens are configured. */
bool access_enforced(const Broker *broker);

/* Whether the login of a connection still stands. `anonymous` is its listener's setting. */
bool access_check_login(const Broker *broker, const Identity *who, bool anonymous, GError **error);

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

/* The two halves of a check for each publication, without an error: the role along `path`, and
 * then on the topic, given what the first half said. */
bool access_may_receive(const Bus *bus, const Identity *who, Definition *const *path,
                        size_t length);
bool access_may_receive_topic(const Destination *space, const Identity *who, const char *topic,
                              bool on_space);

/* Whether `who` may connect, and act as the link from bus `peer`. */
bool access_check_peer(const Bus *bus, const Identity *who, const char *peer, GError **error);
