#include "busmodel/topology/policy.h"
#include "busmodel/topology/attributes.h"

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
#define READ_NUMBER(name) policy.name = number_of(definition, #name);
#define READ_TEXT(name) policy.name = g_intern_string(definition_text(definition, #name));
    POLICY_MEMBERS(READ_NUMBER, READ_TEXT)
    return policy;
}

static int64_t number_or(int64_t own, int64_t inherited)
{
    return own >= 0 ? own : inherited;
}

static const char *text_or(const char *own, const char *inherited)
{
    return own != NULL ? own : inherited;
}

void policy_inherit(Policy *policy, const Policy *from)
{
#define INHERIT_NUMBER(name) policy->name = number_or(policy->name, from->name);
#define INHERIT_TEXT(name) policy->name = text_or(policy->name, from->name);
    POLICY_MEMBERS(INHERIT_NUMBER, INHERIT_TEXT)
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

static void put_text(json_t *json, const char *name, const char *text)
{
    if (text != NULL)
        json_object_set_new(json, name, json_string(text));
}

static void put_number(json_t *json, const char *name, int64_t number)
{
    if (number < 0)
        return;
    const Attribute *attribute = attribute_find(name);
    json_object_set_new(json, name,
                        attribute->type == ATTRIBUTE_CHOICE
                            ? json_string(attribute->choices[number])
                        : attribute->type == ATTRIBUTE_FLAG ? json_boolean(number)
                                                            : json_integer(number));
}

json_t *policy_to_json(const Policy *policy)
{
    json_t *json = json_object();
#define PUT_NUMBER(name) put_number(json, #name, policy->name);
#define PUT_TEXT(name) put_text(json, #name, policy->name);
    POLICY_MEMBERS(PUT_NUMBER, PUT_TEXT)
    return json;
}
