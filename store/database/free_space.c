#include "store/database/free_space.h"

/* Writes return to the start once they are this far past what the data needs, so the end drains. */
enum { SLACK_BYTES = 32 << 20 };

static gint by_place(gconstpointer a, gconstpointer b, gpointer unused)
{
    return compare_numbers(((const Extent *)a)->place, ((const Extent *)b)->place);
}

void free_space_init(FreeSpace *space, uint64_t end)
{
    *space = (FreeSpace){.runs = g_tree_new_full(by_place, NULL, g_free, NULL), .end = end};
}

void free_space_clear(FreeSpace *space)
{
    g_clear_pointer(&space->runs, g_tree_destroy);
}

static Extent *run_of(GTreeNode *node)
{
    return node ? g_tree_node_key(node) : NULL;
}

static Extent *first_fit(const FreeSpace *space, uint64_t size, uint64_t from, uint64_t limit)
{
    for (GTreeNode *node = g_tree_lower_bound(space->runs, &(Extent){.place = from});
         node != NULL && run_of(node)->place < limit; node = g_tree_node_next(node))
        if (run_of(node)->size >= size)
            return run_of(node);
    return NULL;
}

bool free_space_take_before(FreeSpace *space, uint64_t size, uint64_t limit, Extent *taken)
{
    Extent *run = first_fit(space, size, space->cursor, limit);
    if (run == NULL && (run = first_fit(space, size, 0, MIN(space->cursor, limit))) == NULL)
        return false;
    *taken = (Extent){run->place, size};
    space->cursor = run->place + size;
    space->bytes -= size;
    if (run->size == size)
        g_tree_remove(space->runs, taken);
    else
        *run = (Extent){run->place + size, run->size - size}; /* Its rank stays the same. */
    return true;
}

Extent free_space_take(FreeSpace *space, uint64_t size)
{
    Extent taken;
    if (space->cursor > space->end - space->bytes + SLACK_BYTES)
        space->cursor = 0;
    if (space->no_fit == 0 || size < space->no_fit) {
        if (free_space_take_before(space, size, UINT64_MAX, &taken))
            return taken;
        space->no_fit = size;
    }
    space->end += size;
    return (Extent){space->end - size, size};
}

void free_space_give(FreeSpace *space, Extent extent)
{
    GTreeNode *next = g_tree_lower_bound(space->runs, &extent);
    Extent *before = run_of(next ? g_tree_node_previous(next) : g_tree_node_last(space->runs));
    Extent after = next ? *run_of(next) : (Extent){0};

    space->bytes += extent.size;
    space->no_fit = 0;
    if (next != NULL && extent.place + extent.size == after.place) {
        extent.size += after.size;
        g_tree_remove(space->runs, &after);
    }
    if (before != NULL && before->place + before->size == extent.place)
        before->size += extent.size;
    else
        g_tree_insert(space->runs, g_memdup2(&extent, sizeof extent), NULL);
}

bool free_space_cut_end(FreeSpace *space, uint64_t most)
{
    Extent *last = run_of(g_tree_node_last(space->runs));
    if (last == NULL || last->place + last->size != space->end)
        return false;
    uint64_t cut = MIN(last->size, most);
    space->end -= cut;
    space->bytes -= cut;
    if ((last->size -= cut) == 0)
        g_tree_remove(space->runs, &(Extent){.place = last->place});
    return true;
}
