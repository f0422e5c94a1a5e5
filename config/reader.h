/* config/reader.h: reads a YAML map against tables of keys, and reports all that is wrong. */
#pragma once
#include "config/layout.h"
#include "config/yaml_tree.h"

typedef struct {
    Report *errors, *warnings;
    char *folder; /* Relative paths start here. */
} Reader;

enum { SHAPE_OTHERS_MAX = 8 };

/* The keys that one map may have. */
typedef struct {
    const char *what;                     /* For messages: "a listener". */
    const Attribute *tables[2];           /* The second may be NULL. */
    unsigned kinds;                       /* If set, only rows for these kinds count. */
    const char *others[SHAPE_OTHERS_MAX]; /* Keys that the caller reads; ends with NULL. */
} Shape;

/* The values that the tables describe, as a JSON object. A value that is wrong, or whose key is
 * misspelt, is reported and stands as JSON null. */
json_t *reader_map(Reader *reader, const YamlNode *map, const Shape *shape);

/* These report a node of another type. A null node counts as an empty map or list. */
bool reader_expect_map(Reader *reader, const YamlNode *node, const char *what,
                       const char *first_key);
bool reader_expect_list(Reader *reader, const YamlNode *member);
const char *reader_text(Reader *reader, const YamlNode *member); /* Or NULL. */

/* The position of a member's value if it is there, else of the map. */
FilePosition reader_position(const YamlNode *map, const char *key);

/* Reads `buses`, which may be NULL, and checks the topology as a whole. `names` gets the names
 * of the buses in the file's order, borrowed from the topology. */
Topology *reader_buses(Reader *reader, const YamlNode *buses, GPtrArray *names);

/* Reads `login`, which may be NULL, as an object with the defaults filled in. */
json_t *reader_login(Reader *reader, const YamlNode *login);
