/* config/websphere/xml.h: XML files as trees that remember what the import has used. */
#pragma once
#include "config/report.h"

typedef struct {
    const char *name, *value;
    FilePosition position;
    bool used;
} XmlAttribute;

typedef struct {
    const char *name; /* Without its namespace prefix. */
    FilePosition position;
    GArray *attributes;
    GPtrArray *children;
    GString *text;
    GHashTable *index; /* Children by identity, for whoever merges trees; or NULL. */
    bool used;
} Element;

/* Owns every element and string that it reads, and bounds their total. */
typedef struct XmlFiles XmlFiles;

XmlFiles *xml_files_new(void);
void xml_files_free(XmlFiles *files);
const char *xml_files_keep(XmlFiles *files, const char *text);

/* Any regular file, counted against the bounds. */
GString *xml_files_read_text(XmlFiles *files, const char *path, GError **error);
/* Refuses entity declarations and external DTDs, so nothing else is ever opened. */
Element *xml_files_read(XmlFiles *files, const char *path, GError **error);

/* The paths in a folder that end in `suffix`, sorted; none if it cannot be read. */
GPtrArray *folder_list(const char *folder, const char *suffix);

/* `path` if it is absolute, else `path` below `folder`. */
char *path_from(const char *folder, const char *path);

Element *element_new(XmlFiles *files, const char *name, FilePosition position);
bool element_is(const Element *element, const char *name);

/* These mark what they find as used. `element` may be NULL. */
XmlAttribute *element_attribute(const Element *element, const char *name);
const char *element_value(const Element *element, const char *name);
Element *element_child(const Element *element, const char *name);
/* The next child with this name, from position `*at` on. */
Element *element_next(const Element *element, const char *name, guint *at);
