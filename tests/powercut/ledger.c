#include "ledger.h"

#include <stdio.h>
#include <unistd.h>

void finding(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s\n", text);
    _exit(1);
}

Message *ledger_message(uint32_t number)
{
    uint32_t mixed = number * 2654435761U >> 8;
    uint32_t words = 1 + mixed % (number % 97 == 0 ? 250000 : number % 5 == 0 ? 8000 : 100);
    uint32_t size = words * 4;
    /* A durable header with a priority, and the start of a data section. */
    const uint8_t start[] = {0x00, 0x53,       0x70,       0xc0,      4,    2,
                             0x41, 0x50,       mixed % 3,  0x00,      0x53, 0x75,
                             0xb0, size >> 24, size >> 16, size >> 8, size};
    g_autofree uint8_t *bytes = g_malloc(sizeof start + size);
    memcpy(bytes, start, sizeof start);
    for (uint32_t i = 0; i < words; i++)
        memcpy(bytes + sizeof start + (size_t)4 * i, &(uint32_t){number + i * mixed}, 4);
    return message_parse((Bytes){bytes, sizeof start + size}, 1, 32, NULL);
}

uint32_t ledger_number(const Ledger *ledger, const Message *message)
{
    Bytes body = message_section(message, SECTION_BODY);
    uint32_t number = UINT32_MAX;
    if (body.size >= 12)
        memcpy(&number, body.data + 8, 4);
    if (number >= ledger->messages)
        finding("a message appeared that was never sent");
    g_autoptr(Message) sent = ledger_message(number);
    /* A delivery shows only the start of a spooled body. After each cut, all of it is checked. */
    Bytes expected = message_section(sent, SECTION_BODY);
    expected.size -= message->body ? MIN(message->body->size, expected.size) : 0;
    if (!bytes_equal(body, expected) || message->priority != sent->priority)
        finding("message %u has changed", number);
    return number;
}

/* The process may die between any two statements here, so each step can be repeated. */

void ledger_begin(Ledger *ledger, const Unit *unit)
{
    g_assert(ledger->units_begun - ledger->units_ended < LEDGER_UNITS);
    ledger->units[ledger->units_begun % LEDGER_UNITS] = *unit;
    g_atomic_int_inc(&ledger->units_begun);
}

void ledger_confirm(Ledger *ledger, unsigned begun)
{
    while (ledger->units_ended < begun) {
        const Unit *unit = &ledger->units[ledger->units_ended % LEDGER_UNITS];
        for (unsigned i = 0; i < unit->count; i++)
            ledger->places[unit->moves[i].message] = unit->moves[i].to;
        g_atomic_int_inc(&ledger->units_ended);
    }
}

static uint32_t first_difference(const Ledger *ledger, const uint8_t *found)
{
    uint32_t message = 0;
    while (message < ledger->messages && ledger->places[message] == found[message])
        message++;
    return message;
}

/* The model commits units in order, so the store must match the ledger after some of the open
 * ones, taken whole. */
void ledger_reconcile(Ledger *ledger, const uint8_t *found)
{
    for (uint32_t message; (message = first_difference(ledger, found)) < ledger->messages;) {
        if (ledger->units_ended < ledger->units_begun)
            ledger_confirm(ledger, ledger->units_ended + 1);
        else if (found[message] == PLACE_NOWHERE)
            finding("message %u was accepted and is lost, or its transaction is split", message);
        else
            finding("message %u is where a confirmed or split transaction left none", message);
    }
    ledger->units_begun = ledger->units_ended;
}
