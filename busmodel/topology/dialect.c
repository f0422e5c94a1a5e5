#include "busmodel/topology/dialect.h"
#include <glib.h>

#define STANDARD "standard"
#define MQLIGHT "mqlight"

const char *const DIALECT_NAMES[] = {STANDARD, MQLIGHT, NULL};

static const ListenerDialect DIALECTS[G_N_ELEMENTS(DIALECT_NAMES) - 1] = {
    {.name = STANDARD, .role = "client"},
    {.name = MQLIGHT,
     .role = MQLIGHT,
     .topics_by_default = true,
     .to_is_url = true,
     .empty_topic_levels = true,
     .stores_unsettled = true,
     .takes_over = true,
     .tls_1_2_only = true,
     .refusal = "amqp:not-allowed"},
};

const ListenerDialect *dialect_named(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(DIALECTS); i++)
        if (g_strcmp0(DIALECTS[i].name, name) == 0)
            return &DIALECTS[i];
    return &DIALECTS[0];
}
