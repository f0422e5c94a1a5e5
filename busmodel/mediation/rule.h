/* busmodel/mediation/rule.h: one rule of a destination's `mediations`: which messages it takes, and
 * how it changes them. Where they then go is decided in routing/mediate.h. */
#pragma once
#include "busmodel/mediation/charset.h"
#include "busmodel/selector/selector.h"

/* It borrows from its definition. What the rule leaves out is NULL or negative. */
typedef struct {
    Selector *when;
    GArray *dropped;   /* Bytes: the names in `set` and `remove`. */
    GByteArray *pairs; /* `set`, encoded. */
    uint32_t set_count;
    int priority;
    const char *to_text, *to_bytes; /* Character sets. */
    const char *copy_to, *route_to; /* Addresses. */
} MediationRule;

/* `definition` has passed the attribute table's checks. */
void mediation_rule_init(MediationRule *rule, const json_t *definition);
void mediation_rule_clear(MediationRule *rule);

static inline bool mediation_rule_matches(const MediationRule *rule, const Message *message)
{
    return rule->when == NULL || selector_matches(rule->when, message, 0);
}

/* Takes `message`, which stays as it is for any others who have it. NULL if it cannot be applied.
 */
Message *mediation_rule_apply(const MediationRule *rule, Message *message,
                              const SpooledConverter *spooled, GError **error);

/* "when region = 'EU': sets checked, copies to 'Audit'". It shows no property's value. */
char *mediation_rule_describe(const json_t *definition);
