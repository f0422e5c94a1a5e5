#include "busmodel/topology/policy.h"
#include "busmodel/topology/attributes.h"

/* Each is named as its attribute. */
#define NUMERIC_MEMBERS(EACH)                                                                      \
    EACH(default_priority)                                                                         \
    EACH(delivery_mode)                                                                            \
    EACH(max_depth)                                                                                \
    EACH(max_failed_deliveries)                                                                    \
    EACH(send_allowed)                                                                             \
    EACH(receive_allowed)                                                                          \
    EACH(receive_exclusive)                                                                        \
    EACH(strict_order)

/* A number as it is, a flag as 0 or 1, a choice as its position. */
static int64_t number_of(const Definition *definition, const char *name)
{
    const json_t *value = json_object_get(definition->attributes, name);
    if (json_is_integer(value))
        return json_integer_value(value);
    if (json_is_boolean(value))
        return json_is_true(value);
    if (json_is_string(value)) {
        const char *const *choices = attribute_find(name)->choices;
        for (int64_t i = 0; choices && choices[i]; i++)
            if (strcmp(choices[i], json_string_value(value)) == 0)
                return i;
    }
    return -1;
}

Policy policy_of(const Definition *definition)
{
    Policy policy = POLICY_UNSET;
    if (definition == NULL)
        return policy;
#define READ(member) policy.member = number_of(definition, #member);
    NUMERIC_MEMBERS(READ)
    policy.exception_destination =
        g_intern_string(definition_text(definition, "exception_destination"));
    return policy;
}

void policy_inherit(Policy *policy, const Policy *from)
{
#define INHERIT(member) policy->member = policy->member < 0 ? from->member : policy->member;
    NUMERIC_MEMBERS(INHERIT)
    if (policy->exception_destination == NULL)
        policy->exception_destination = from->exception_destination;
}

static void *read_defaults(void *policy)
{
    g_autoptr(Definition) queue = definition_new(DEFINITION_QUEUE, "", NULL, "", ORIGIN_SYSTEM);
    for (const Attribute *attribute = ATTRIBUTES; attribute->name; attribute++)
        if (attribute->fallback)
            json_object_set_new(queue->attributes, attribute->name,
                                attribute_parse(attribute, attribute->fallback, NULL));
    *(Policy *)policy = policy_of(queue);
    return policy;
}

const Policy *policy_defaults(void)
{
    static GOnce once = G_ONCE_INIT;
    static Policy defaults;
    return g_once(&once, read_defaults, &defaults);
}
