/* bridge/cli/output.h: results for a terminal. Every text is escaped on its way out. */
#pragma once
#include "bridge/admin/admin.h"
#include <stdio.h>

/* Borderless, with a line of titles. */
void print_table(const json_t *rows, const Column *columns);
/* An object as "key: value" lines, nested by indentation. Nulls are left out. */
void print_details(json_t *object);
/* The details of a message view, then its body. */
void print_message(json_t *message);
/* With `one_line`, as an item of a stream. */
void print_json(const json_t *json, bool one_line);

/* One line, whatever `format` gives. */
void print_line(FILE *stream, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Text that keeps its line breaks, and ends with one. */
void print_lines(FILE *stream, const char *text);
void print_note(const char *note); /* Which may be NULL. */
void print_error(const GError *error);

void print_progress(uint64_t done, uint64_t total);
void print_progress_end(void);

/* A value as a table shows it under `key`. */
char *format_value(const char *key, const json_t *value);

/* Fails if anything written to standard output was lost. */
bool output_flush(GError **error);

/* Fails unless the user agrees, which needs a terminal. */
bool confirm(const char *question, GError **error);

static inline const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline json_int_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}
