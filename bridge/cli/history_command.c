/* bridge/cli/history_command.c: a message's history as a table, and where it is now. */
#include "bridge/cli/channel.h"
#include "bridge/cli/output.h"
#include "bridge/operations/operations.h"

static void append_if(GString *out, const char *before, const char *text, const char *after)
{
    if (text != NULL)
        g_string_append_printf(out, "%s%s%s%s", out->len ? " " : "", before, text, after);
}

/* Empties `text`. */
static void put_text(json_t *row, const char *key, GString *text)
{
    json_object_set_new(row, key, text->len ? json_string(text->str) : json_null());
    g_string_truncate(text, 0);
}

static void append_place(GString *out, const json_t *row)
{
    append_if(out, "", text_at(row, "destination"), "");
    append_if(out, "on ", text_at(row, "target_bus"), "");
    append_if(out, "(subscription ", text_at(row, "subscription"), ")");
}

static void print_events(json_t *events)
{
    static const Column COLUMNS[] = {{"time", "TIME"},
                                     {"event", "EVENT"},
                                     {"bus", "BUS"},
                                     {"place", "DESTINATION"},
                                     {"message_id", "MESSAGE-ID"},
                                     {"who", "BY"},
                                     {"more", "DETAIL"},
                                     {0}};
    g_autoptr(GString) text = g_string_new(NULL);
    size_t i;
    json_t *event;
    json_array_foreach (events, i, event) {
        append_place(text, event);
        put_text(event, "place", text);
        append_if(text, "", text_at(event, "by"), "");
        append_if(text, "as ", text_at(event, "user"), "");
        put_text(event, "who", text);
        append_if(text, "to ", text_at(event, "to"), "");
        append_if(text, "on ", text_at(event, "to_bus"), "");
        append_if(text, "to bus ", text_at(event, "next_bus"), "");
        if (g_strcmp0(text_at(event, "next_id"), text_at(event, "message_id")) != 0)
            append_if(text, "as ", text_at(event, "next_id"), "");
        append_if(text, text->len ? "(" : "", text_at(event, "detail"), text->len ? ")" : "");
        put_text(event, "more", text);
    }
    print_table(events, COLUMNS);
}

static void print_whereabouts(const json_t *entries, bool found)
{
    size_t i;
    json_t *entry;
    json_array_foreach (entries, i, entry) {
        g_autoptr(GString) place = g_string_new(NULL);
        append_place(place, entry);
        if (text_at(entry, "next_bus"))
            print_line(stdout, "Now: %s on bus %s, on the link to %s, for %s",
                       text_at(entry, "state"), text_at(entry, "bus"), text_at(entry, "next_bus"),
                       place->str);
        else
            print_line(stdout, "Now: %s on bus %s, on %s", text_at(entry, "state"),
                       text_at(entry, "bus"), place->str);
    }
    if (found && json_array_size(entries) == 0)
        puts("Now: on no queue here");
}

static bool show_history(Invocation *invocation, GError **error)
{
    bool full = given_flag(invocation, "full");
    json_object_set_new(invocation->arguments, "full", json_true());
    json_auto_t *result = invoke(invocation, NULL, NULL, error);
    if (result == NULL)
        return false;
    json_t *events = json_object_get(result, "events");
    const char *reach = text_at(result, "reaches_back_to");
    bool found = json_array_size(events) > 0;

    if (invocation->json)
        print_json(full ? result : events, false);
    else if (found)
        print_events(events);
    else
        puts("No events found.");
    print_line(invocation->json ? stderr : stdout, "History %s%s.",
               reach ? "reaches back to " : "is empty", reach ? reach : "");
    if (!invocation->json)
        print_whereabouts(json_object_get(result, "now"),
                          found && !json_is_true(json_object_get(result, "truncated")));
    print_note(text_at(result, "note"));
    return true;
}

const Command history_command = {.operation = &history_operation, .run = show_history};
