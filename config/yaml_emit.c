#include "config/yaml_emit.h"
#include <yaml.h>

/* libyaml quotes for syntax alone. Unquoted, these texts would be read as a null, a flag, a number
 * or a date; and line breaks are kept out of the layout. */
#define NEEDS_QUOTES                                                                               \
    "\\v|^(~|=|<<|null|true|false|yes|no|on|off|y|n|[-+]?\\.(inf|nan)|"                            \
    "[-+.0-9][-+._:0-9a-fotxz ]*)?$"

typedef struct {
    yaml_emitter_t libyaml;
    GRegex *needs_quotes;
} Emitter;

static int append(void *out, unsigned char *text, size_t size)
{
    g_string_append_len(out, (const char *)text, (gssize)size);
    return true;
}

static void emit(Emitter *emitter, yaml_event_t *event)
{
    if (!yaml_emitter_emit(&emitter->libyaml, event))
        g_error("cannot write YAML: %s", emitter->libyaml.problem);
}

static void emit_scalar(Emitter *emitter, const char *text, bool quoted)
{
    yaml_event_t event;
    yaml_scalar_event_initialize(&event, NULL, NULL, (yaml_char_t *)text, -1, true, true,
                                 quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE);
    emit(emitter, &event);
}

static void emit_text(Emitter *emitter, const char *text)
{
    emit_scalar(emitter, text, g_regex_match(emitter->needs_quotes, text, 0, NULL));
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the file's own layout.
static void emit_value(Emitter *emitter, json_t *value)
{
    yaml_event_t event;
    const char *key, *text = json_string_value(value);
    size_t index;
    json_t *member;

    if (text) {
        emit_text(emitter, text);
    } else if (json_is_object(value)) {
        yaml_mapping_start_event_initialize(&event, NULL, NULL, true, YAML_BLOCK_MAPPING_STYLE);
        emit(emitter, &event);
        json_object_foreach (value, key, member) {
            emit_text(emitter, key);
            emit_value(emitter, member);
        }
        yaml_mapping_end_event_initialize(&event);
        emit(emitter, &event);
    } else if (json_is_array(value)) {
        bool of_maps = json_is_object(json_array_get(value, 0));
        yaml_sequence_start_event_initialize(&event, NULL, NULL, true,
                                             of_maps ? YAML_BLOCK_SEQUENCE_STYLE
                                                     : YAML_FLOW_SEQUENCE_STYLE);
        emit(emitter, &event);
        json_array_foreach (value, index, member)
            emit_value(emitter, member);
        yaml_sequence_end_event_initialize(&event);
        emit(emitter, &event);
    } else {
        g_autofree char *literal = json_dumps(value, JSON_ENCODE_ANY);
        emit_scalar(emitter, literal, false);
    }
}

char *yaml_from_json(json_t *value)
{
    g_autoptr(GRegex) needs_quotes = g_regex_new(NEEDS_QUOTES, G_REGEX_CASELESS, 0, NULL);
    Emitter emitter = {.needs_quotes = needs_quotes};
    GString *out = g_string_new(NULL);
    yaml_event_t event;

    yaml_emitter_initialize(&emitter.libyaml);
    yaml_emitter_set_output(&emitter.libyaml, append, out);
    yaml_emitter_set_unicode(&emitter.libyaml, true);
    yaml_emitter_set_width(&emitter.libyaml, -1);
    yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING);
    emit(&emitter, &event);
    yaml_document_start_event_initialize(&event, NULL, NULL, NULL, true);
    emit(&emitter, &event);
    emit_value(&emitter, value);
    yaml_document_end_event_initialize(&event, true);
    emit(&emitter, &event);
    yaml_emitter_delete(&emitter.libyaml);
    return g_string_free(out, false);
}
