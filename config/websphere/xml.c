#include "config/websphere/xml.h"
#include "config/file.h"
#include <expat.h>

/* Expat 2.9 deprecates these. */
#if XML_MAJOR_VERSION > 2 || XML_MINOR_VERSION >= 9
#define XML_GetCurrentLineNumber XML_GetCurrentLineNumber64
#define XML_GetCurrentColumnNumber XML_GetCurrentColumnNumber64
#define XML_GetCurrentByteIndex XML_GetCurrentByteIndex64
#endif

enum {
    DEPTH_MAX = 64,
    ATTRIBUTES_MAX = 256,
    ELEMENTS_MAX = 1000000,
    FILES_MAX = 10000,
    TOTAL_MIB_MAX = 256,
};

struct XmlFiles {
    GStringChunk *strings;
    GPtrArray *elements;
    size_t files, bytes;
};

typedef struct {
    XmlFiles *files;
    XML_Parser parser;
    const char *path;
    const GString *source;
    Element *open[DEPTH_MAX];
    int depth;
    const char *refusal;
} XmlParser;

static void element_free(void *pointer)
{
    Element *element = pointer;
    g_array_unref(element->attributes);
    g_ptr_array_unref(element->children);
    g_string_free(element->text, true);
    if (element->index)
        g_hash_table_unref(element->index);
    g_free(element);
}

XmlFiles *xml_files_new(void)
{
    XmlFiles *files = g_new0(XmlFiles, 1);
    files->strings = g_string_chunk_new(BUFSIZ);
    files->elements = g_ptr_array_new_with_free_func(element_free);
    return files;
}

void xml_files_free(XmlFiles *files)
{
    g_string_chunk_free(files->strings);
    g_ptr_array_unref(files->elements);
    g_free(files);
}

const char *xml_files_keep(XmlFiles *files, const char *text)
{
    return g_string_chunk_insert(files->strings, text);
}

Element *element_new(XmlFiles *files, const char *name, FilePosition position)
{
    Element *element = g_new(Element, 1);
    *element = (Element){
        .name = xml_files_keep(files, name),
        .position = position,
        .attributes = g_array_new(false, false, sizeof(XmlAttribute)),
        .children = g_ptr_array_new(),
        .text = g_string_new(NULL),
    };
    g_ptr_array_add(files->elements, element);
    return element;
}

bool element_is(const Element *element, const char *name)
{
    return strcmp(element->name, name) == 0;
}

XmlAttribute *element_attribute(const Element *element, const char *name)
{
    for (guint i = 0; element && i < element->attributes->len; i++) {
        XmlAttribute *attribute = &g_array_index(element->attributes, XmlAttribute, i);
        if (strcmp(attribute->name, name) == 0) {
            attribute->used = true;
            return attribute;
        }
    }
    return NULL;
}

const char *element_value(const Element *element, const char *name)
{
    const XmlAttribute *attribute = element_attribute(element, name);
    return attribute ? attribute->value : NULL;
}

Element *element_next(const Element *element, const char *name, guint *at)
{
    while (element && *at < element->children->len) {
        Element *child = element->children->pdata[(*at)++];
        if (element_is(child, name)) {
            child->used = true;
            return child;
        }
    }
    return NULL;
}

Element *element_child(const Element *element, const char *name)
{
    return element_next(element, name, &(guint){0});
}

static void refuse(XmlParser *parse, const char *why)
{
    parse->refusal = why;
    XML_StopParser(parse->parser, false);
}

/* Expat gives only the tag's line. This steps over the next quoted value in the source, and
 * returns the line on which that began. */
static unsigned step_over_value(const GString *source, size_t *offset, unsigned *line)
{
    unsigned start = *line;
    for (char quote = 0; *offset < source->len;) {
        char byte = source->str[(*offset)++];
        *line += byte == '\n';
        if (quote && byte == quote)
            break;
        if (!quote && (byte == '"' || byte == '\'')) {
            quote = byte;
            start = *line;
        }
    }
    return start;
}

static void on_start(void *context, const char *name, const char **pairs)
{
    XmlParser *parse = context;
    XmlFiles *files = parse->files;
    if (parse->depth == DEPTH_MAX || files->elements->len >= ELEMENTS_MAX ||
        XML_GetSpecifiedAttributeCount(parse->parser) > 2 * ATTRIBUTES_MAX) {
        refuse(parse, "the XML nests too deeply, or has too many elements or attributes");
        return;
    }
    unsigned line = (unsigned)XML_GetCurrentLineNumber(parse->parser);
    size_t offset = (size_t)XML_GetCurrentByteIndex(parse->parser);
    const char *colon = strchr(name, ':');
    Element *element =
        element_new(files, colon ? colon + 1 : name, (FilePosition){parse->path, line, 0});
    for (; *pairs; pairs += 2) {
        XmlAttribute attribute = {
            .name = xml_files_keep(files, pairs[0]),
            .value = xml_files_keep(files, pairs[1]),
            .position = {parse->path, step_over_value(parse->source, &offset, &line), 0},
        };
        g_array_append_val(element->attributes, attribute);
    }
    if (parse->depth > 0)
        g_ptr_array_add(parse->open[parse->depth - 1]->children, element);
    parse->open[parse->depth++] = element;
}

static void on_end(void *context, const char *name)
{
    XmlParser *parse = context;
    if (parse->refusal == NULL)
        parse->depth--;
}

static void on_text(void *context, const char *text, int length)
{
    XmlParser *parse = context;
    if (parse->refusal == NULL)
        g_string_append_len(parse->open[parse->depth - 1]->text, text, length);
}

static void on_doctype(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_declarations)
{
    if (system_id || public_id || has_declarations)
        refuse(context, "a DOCTYPE with entities or an external DTD is not read; remove it");
}

GString *xml_files_read_text(XmlFiles *files, const char *path, GError **error)
{
    GString *text = NULL;
    if (++files->files > FILES_MAX || files->bytes > (size_t)TOTAL_MIB_MAX << 20)
        bus_fail(error, BUS_ERROR_LIMIT, "an import may read %d files, of %d MiB in all", FILES_MAX,
                 TOTAL_MIB_MAX);
    else if (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        bus_fail(error, BUS_ERROR_INVALID, "it is not a regular file");
    else
        text = config_file_read(path, error);
    if (text)
        files->bytes += text->len;
    else
        report_locate_error(error, (FilePosition){.file = path});
    return text;
}

Element *xml_files_read(XmlFiles *files, const char *path, GError **error)
{
    g_autoptr(GString) source = xml_files_read_text(files, path, error);
    if (source == NULL)
        return NULL;
    XML_Parser parser = XML_ParserCreate(NULL);
    XmlParser parse = {files, parser, xml_files_keep(files, path), .source = source};
    XML_SetUserData(parser, &parse);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    XML_SetStartDoctypeDeclHandler(parser, on_doctype);
    bool parsed = XML_Parse(parser, source->str, (int)source->len, true) == XML_STATUS_OK;
    if (!parsed) {
        bus_fail(error, BUS_ERROR_INVALID, "%s%s", parse.refusal ? "" : "invalid XML: ",
                 parse.refusal ? parse.refusal : XML_ErrorString(XML_GetErrorCode(parser)));
        report_locate_error(error,
                            (FilePosition){path, (unsigned)XML_GetCurrentLineNumber(parser),
                                           (unsigned)XML_GetCurrentColumnNumber(parser) + 1});
    }
    XML_ParserFree(parser);
    return parsed ? parse.open[0] : NULL;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *folder_list(const char *folder, const char *suffix)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name = NULL; entries && (name = g_dir_read_name(entries));)
        if (*name != '.' && g_str_has_suffix(name, suffix))
            g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    g_ptr_array_sort(paths, compare_paths);
    return paths;
}

char *path_from(const char *folder, const char *path)
{
    return g_path_is_absolute(path) ? g_strdup(path) : g_build_filename(folder, path, NULL);
}
