/* busmodel/foreign/remote_subscriptions.h: remembers the subscriptions that pulls and mappings have
 * made on a foreign bus, so that they can be removed however much later it is reached. */
#pragma once
#include "busmodel/bus/bus.h"

/* By bus and foreign bus: an object with a member for each subscription. */
#define RECORD_PULL_SUBSCRIPTIONS "link-pull-subscriptions"
#define RECORD_PROXIES "link-proxies"

typedef enum {
    REMOTE_PULL,    /* Named by the pull's `from`. */
    REMOTE_MAPPING, /* Named by marks_mapping_stream. */
} RemoteSubscriptionKind;

void remote_subscription_note(const ForeignBus *foreign, RemoteSubscriptionKind kind,
                              const char *name);
/* The foreign side has removed it. */
void remote_subscription_forget(const ForeignBus *foreign, RemoteSubscriptionKind kind,
                                const char *name);

/* Those whose pull or mapping has gone. */
bool remote_subscription_is_left_over(const ForeignBus *foreign, RemoteSubscriptionKind kind,
                                      const char *name);
char **remote_subscriptions_left_over(const ForeignBus *foreign, RemoteSubscriptionKind kind);

/* Whether a link must outlive its place in the file, to remove its subscriptions. */
bool remote_subscriptions_keep_link(const ForeignBus *foreign);
