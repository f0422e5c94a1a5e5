/* busmodel/topology/address.h: the syntax of addresses. What they reach is decided in route.h. */
#pragma once
#include "busmodel/topology/topology.h"

typedef enum {
    PREFIX_NONE,
    PREFIX_QUEUE,
    PREFIX_TOPIC,
    PREFIX_DSUB,
    PREFIX_TEMPORARY_QUEUE, /* The prefix stays in the name. */
    PREFIX_TEMPORARY_TOPIC,
    PREFIX_PRIVATE, /* Only in a receiver's source, where the rest is the pattern as it stands. */
    PREFIX_SHARE,
} AddressPrefix;

#define TEMPORARY_QUEUE_PREFIX "#P2P/QTMP/"
#define TEMPORARY_TOPIC_PREFIX "#P2P/TTMP/"

/* Properties that only the JMS connector acts on. */
typedef enum {
    ADDRESS_CCSID,
    ADDRESS_ENGINE,
    ADDRESS_TARGET_CLIENT,
    ADDRESS_OPTIONS
} AddressOption;

typedef struct {
    AddressPrefix prefix;
    char *name;           /* Unescaped; may be empty. */
    char *share;          /* NAME in share:NAME:PATTERN. */
    char *bus;            /* busName, or NULL. */
    char *topic_space;    /* topicSpace, or NULL. */
    int priority;         /* Negative when absent. */
    int64_t time_to_live; /* Milliseconds, 0 for no expiry; negative when absent. */
    DeliveryMode delivery_mode;
    char **forward_path;            /* forwardRP, each entry as an address; or NULL. */
    char *options[ADDRESS_OPTIONS]; /* Each may be NULL. */
} Address;

static inline bool address_is_mqlight(const Address *address)
{
    return address->prefix == PREFIX_PRIVATE || address->prefix == PREFIX_SHARE;
}

static inline bool address_is_temporary(const Address *address)
{
    return address->prefix == PREFIX_TEMPORARY_QUEUE || address->prefix == PREFIX_TEMPORARY_TOPIC;
}

/* A temporary name behind queue:// or topic:// still gets the temporary prefix. `address` needs
 * address_clear even after a failure. */
bool address_parse(const char *text, bool is_source, Address *address, GError **error);
void address_clear(Address *address);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Address, address_clear)

/* The text that parses back to these parts. `bus` and `topic_space` may be NULL. */
char *address_format(AddressPrefix prefix, const char *name, const char *bus,
                     const char *topic_space);

/* `text` with a busName added; NULL if it names a bus already or does not parse. */
char *address_with_bus(const char *text, const char *bus);

/* Its options as properties joined by `&`; NULL if it has none. */
char *address_format_options(const Address *address);
