#include "bridge/admin/listing.h"

enum { SLICE_ROWS = 256 };

typedef struct {
    GPtrArray *keys;
    guint next;
    RowMaker *make_row;
    json_t *rows;
} Listing;

static void listing_free(void *state)
{
    Listing *listing = state;
    g_ptr_array_unref(listing->keys);
    json_decref(listing->rows);
    g_free(listing);
}

static bool list_slice(AdminCall *call, GError **error)
{
    Listing *listing = call->state;
    guint end = MIN(listing->next + SLICE_ROWS, listing->keys->len);

    while (listing->next < end) {
        json_t *row = listing->make_row(call, listing->keys->pdata[listing->next++]);
        if (row)
            json_array_append_new(listing->rows, row);
    }
    if (!call->remote) {
        call_send(call, json_pack("{sO}", "rows", listing->rows));
        json_array_clear(listing->rows);
    }
    return end < listing->keys->len ? call_continue(call, list_slice)
                                    : call_answer(call, json_incref(listing->rows));
}

bool listing_start(AdminCall *call, GPtrArray *keys, RowMaker *make_row)
{
    Listing listing = {.keys = keys, .make_row = make_row, .rows = json_array()};
    call->state = g_memdup2(&listing, sizeof listing);
    call->free_state = listing_free;
    return call_continue(call, list_slice);
}
