/* busmodel/topology/attributes.h: the one table of attributes. It drives the YAML file, the stored
 * form, the command line's flags, the JSON Schema and the manual. */
#pragma once
#include "busmodel/base/text.h"
#include "busmodel/topology/topology.h"

typedef enum {
    ATTRIBUTE_TEXT,
    ATTRIBUTE_NAME, /* Of a bus, a destination or a user. */
    ATTRIBUTE_ADDRESS,
    ATTRIBUTE_URL,       /* Of an AMQP peer, without credentials. */
    ATTRIBUTE_ORIGIN,    /* http:// or https://, with a host and perhaps a port. */
    ATTRIBUTE_FILE,      /* A path, which the file's loader makes absolute. */
    ATTRIBUTE_PRINCIPAL, /* A user name, `group:NAME` or `everyone`. */
    ATTRIBUTE_SELECTOR,
    ATTRIBUTE_CHARSET,
    ATTRIBUTE_PROPERTIES, /* A JSON object of strings, numbers and booleans, written as JSON. */
    ATTRIBUTE_RULES,      /* A JSON array of objects with the keys of MEDIATION_KEYS; likewise. */
    ATTRIBUTE_CHOICE,
    ATTRIBUTE_NUMBER, /* A JSON integer. */
    ATTRIBUTE_SIZE,   /* A JSON integer of bytes, written 4096, 64KiB, 16MiB or 2GiB. */
    ATTRIBUTE_FLAG,   /* A JSON boolean, written true or false. */
} AttributeType;

#define KIND_BIT(kind) (1u << (kind))

typedef struct {
    const char *name; /* As in the file; the flag has `-` for `_`. */
    AttributeType type;
    bool list;            /* A JSON array of values of that type. */
    unsigned kinds;       /* KIND_BIT of each kind that takes it. */
    bool required;        /* By each of those kinds. */
    const char *fallback; /* The default, as text; NULL for none. */
    int64_t minimum, maximum;
    const char *const *choices; /* Ends with NULL. */
    const char *help;           /* One line, with no full stop. */
} Attribute;

/* Ends with a row whose name is NULL. No two rows have the same name. */
extern const Attribute ATTRIBUTES[];

/* The keys of one rule, in the order in which they take effect. */
extern const Attribute MEDIATION_KEYS[];

const Attribute *attribute_find(const char *name); /* Or NULL. */

static inline bool attribute_applies(const Attribute *attribute, DefinitionKind kind)
{
    return attribute->kinds & KIND_BIT(kind);
}

/* One value, or one item of a list. The error says what was expected, without naming the
 * attribute, and never quotes a URL. */
json_t *attribute_parse_item(const Attribute *attribute, const char *text, GError **error);

/* A whole value. A list's items are separated by commas, `\,` is a comma within an item, and the
 * empty text is the empty list. The error names the attribute. */
json_t *attribute_parse(const Attribute *attribute, const char *text, GError **error);

/* The text that attribute_parse reads back to `value`; NULL if its JSON type does not fit. */
char *attribute_format(const Attribute *attribute, const json_t *value);

/* Sets an attribute on a definition that is not yet in a topology, or unsets it when `value` is
 * NULL or JSON null. `value` is borrowed: either the typed form, or a string for attribute_parse.
 * Refuses, with a hint, an attribute that is unknown or not for this kind. */
bool definition_set(Definition *definition, const char *attribute, const json_t *value,
                    GError **error);

/* Whether a definition of this kind may have this name: valid UTF-8 of 1 to NAME_LENGTH_MAX
 * bytes, with no control character, no space at either end and no prefix that addresses use. */
bool name_check(DefinitionKind kind, const char *name, GError **error);
