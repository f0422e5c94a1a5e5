#include "store/sqlite/pages.h"
#include "store/database/schema.h"
#include "store/sqlite/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* The numbers of SQLite's file format. */
enum {
    PAGE = SQLITE_PAGE_BYTES,
    FILE_HEADER = 100,
    FREE_LIST_AT = 32,
    USER_VERSION_AT = 60,
    APPLICATION_AT = 68,
    LOG_HEADER = 32,
    FRAME_HEADER = 24,
    INDEX_INTERIOR = 2,
    TABLE_INTERIOR = 5,
    INDEX_LEAF = 10,
    TABLE_LEAF = 13,
    DEPTH_MAX = 20,
    PAYLOAD_MAX = 1 << 30,
};

struct Pages {
    int file, log;
    GHashTable *frames; /* By page number: where its newest copy lies in the log. */
    GHashTable *seen;   /* Numbers of the pages that are free or have been visited. */
    uint32_t count;
    int64_t format; /* The newest, if the header is lost. */
    bool knows_free_list;
};

typedef struct {
    Pages *pages;
    RowVisitor *visit;
    void *context;
    bool whole;
} Walk;

static uint64_t big_endian(const uint8_t *at, size_t width)
{
    uint64_t number = 0;
    for (size_t i = 0; i < width; i++)
        number = number << 8 | at[i];
    return number;
}

static uint64_t take_varint(Bytes *rest)
{
    uint64_t number = 0;
    for (int i = 0; rest->size > 0; i++) {
        uint8_t byte = *rest->data;
        *rest = (Bytes){rest->data + 1, rest->size - 1};
        number = i == 8 ? number << 8 | byte : number << 7 | (byte & 0x7f);
        if (i == 8 || byte < 0x80)
            break;
    }
    return number;
}

/* What a short file lacks of the page reads as zeros. */
static bool read_page(const Pages *pages, uint64_t number, uint8_t page[PAGE])
{
    size_t frame = GPOINTER_TO_SIZE(g_hash_table_lookup(pages->frames, GSIZE_TO_POINTER(number)));
    memset(page, 0, PAGE);
    return number > 0 && number <= pages->count &&
           (frame ? pread(pages->log, page, PAGE, (off_t)frame)
                  : pread(pages->file, page, PAGE, (off_t)(number - 1) * PAGE)) > 0;
}

static bool read_unseen_page(Pages *pages, uint64_t number, uint8_t page[PAGE])
{
    return g_hash_table_add(pages->seen, GSIZE_TO_POINTER(number)) &&
           read_page(pages, number, page);
}

/* Takes the frames that have the log's salt, up to the last commit. Rows have checksums of their
 * own, so a damaged frame need not cost those after it. */
static void index_log(Pages *pages)
{
    uint8_t header[LOG_HEADER], frame[FRAME_HEADER];
    if (pread(pages->log, header, sizeof header, 0) != sizeof header)
        return;
    off_t end = 0, size = lseek(pages->log, 0, SEEK_END);
    for (int pass = 0; pass < 2; pass++, size = end) {
        for (off_t at = LOG_HEADER; at + FRAME_HEADER + PAGE <= size; at += FRAME_HEADER + PAGE) {
            if (pread(pages->log, frame, sizeof frame, at) != sizeof frame ||
                memcmp(frame + 8, header + 16, 8) != 0)
                continue;
            if (pass == 1) {
                g_hash_table_insert(pages->frames, GSIZE_TO_POINTER(big_endian(frame, 4)),
                                    GSIZE_TO_POINTER(at + FRAME_HEADER));
            } else if (big_endian(frame + 4, 4) != 0) {
                end = at + FRAME_HEADER + PAGE;
                pages->count = (uint32_t)big_endian(frame + 4, 4);
            }
        }
    }
}

static bool read_free_list(Pages *pages, const uint8_t *header)
{
    uint8_t trunk[PAGE];
    uint64_t found = 0;
    for (uint64_t next = big_endian(header + FREE_LIST_AT, 4); next; next = big_endian(trunk, 4)) {
        if (!read_unseen_page(pages, next, trunk) || big_endian(trunk + 4, 4) > PAGE / 4 - 2)
            return false;
        uint64_t leaves = big_endian(trunk + 4, 4);
        for (uint64_t i = 0; i < leaves; i++)
            g_hash_table_add(pages->seen, GSIZE_TO_POINTER(big_endian(trunk + 8 + 4 * i, 4)));
        found += leaves + 1;
    }
    return found == big_endian(header + FREE_LIST_AT + 4, 4);
}

Pages *pages_open(const char *path, GError **error)
{
    g_autofree char *log = g_strconcat(path, "-wal", NULL);
    g_autoptr(Pages) pages = g_new(Pages, 1);
    *pages = (Pages){.frames = g_hash_table_new(NULL, NULL),
                     .seen = g_hash_table_new(NULL, NULL),
                     .count = (uint32_t)((files_size(path) + PAGE - 1) / PAGE)};
    pages->log = open(log, O_RDONLY | O_CLOEXEC);
    pages->file = open(path, O_RDONLY | O_CLOEXEC);
    if (pages->file < 0 && (errno != ENOENT || pages->log < 0)) {
        files_fail(error, "open", path);
        return NULL;
    }
    if (pages->log < 0 && files_size(log) > 0) {
        bus_fail(error, BUS_ERROR_SYSTEM, "cannot open %s", log);
        return NULL;
    }
    index_log(pages);
    uint8_t first[PAGE];
    bool has_header = read_page(pages, 1, first) &&
                      big_endian(first + APPLICATION_AT, 4) == SQLITE_APPLICATION_ID;
    pages->format =
        has_header ? (int64_t)big_endian(first + USER_VERSION_AT, 4) : store_schema.format;
    if (pages->format > store_schema.format) {
        bus_fail(error, BUS_ERROR_INVALID, "store %s is from a newer release; upgrade busbridge",
                 path);
        return NULL;
    }
    pages->knows_free_list = has_header && read_free_list(pages, first);
    return g_steal_pointer(&pages);
}

void pages_close(Pages *pages)
{
    if (pages->file >= 0)
        close(pages->file);
    if (pages->log >= 0)
        close(pages->log);
    g_hash_table_unref(pages->frames);
    g_hash_table_unref(pages->seen);
    g_free(pages);
}

bool pages_know_free_list(const Pages *pages)
{
    return pages->knows_free_list;
}

/* Returns the number of columns; 0 if it is no row. A last column may be cut short. */
static int parse_row(Bytes payload, uint64_t rowid, Value row[VALUES_MAX])
{
    static const uint8_t WIDTHS[12] = {0, 1, 2, 3, 4, 6, 8, 8};
    Bytes types = payload;
    uint64_t at = take_varint(&types), used = payload.size - types.size;
    if (at > payload.size || at < used)
        return 0;
    int count = 0;
    for (types.size = at - used; types.size > 0 && count < VALUES_MAX; count++) {
        uint64_t type = take_varint(&types);
        size_t size = MIN(type < 12 ? WIDTHS[type] : (type - 12) / 2, payload.size - at);
        const uint8_t *data = payload.data + at;
        at += size;
        if (type >= 12)
            row[count] = bytes_value(data, size);
        else if (size == 0) /* NULL stands for the rowid. */
            row[count] = number_value(type == 0 ? rowid : type == 9);
        else
            row[count] = number_value(big_endian(data, size) |
                                      (size < 8 && *data & 0x80 ? UINT64_MAX << 8 * size : 0));
    }
    return count;
}

static bool visit_cell(Walk *walk, Bytes cell, bool has_rowid, GError **error)
{
    enum { LOCAL_MIN = (PAGE - 12) * 32 / 255 - 23 };
    uint64_t size = take_varint(&cell), rowid = has_rowid ? take_varint(&cell) : 0;
    uint64_t most = has_rowid ? PAGE - 35 : (PAGE - 12) * 64 / 255 - 23;
    uint64_t local = size <= most ? size : LOCAL_MIN + (size - LOCAL_MIN) % (PAGE - 4);
    local = local > most ? LOCAL_MIN : local;
    if (size > PAYLOAD_MAX || local + (local < size ? 4 : 0) > cell.size) {
        walk->whole = false;
        return true;
    }
    g_autoptr(GByteArray) payload =
        g_byte_array_append(g_byte_array_new(), cell.data, (guint)local);
    uint8_t page[PAGE];
    for (const uint8_t *next = cell.data + local;
         payload->len < size && read_page(walk->pages, big_endian(next, 4), page); next = page)
        g_byte_array_append(payload, page + 4, (guint)MIN(size - payload->len, PAGE - 4));

    Value row[VALUES_MAX];
    int count = parse_row((Bytes){payload->data, payload->len}, rowid, row);
    walk->whole &= count > 0 && payload->len == size;
    return count == 0 || walk->visit(walk->context, (Values){row, count}, error);
}

static bool visit_page(Walk *walk, uint64_t number, int depth, GError **error)
{
    uint8_t page[PAGE];
    bool readable = depth < DEPTH_MAX && read_unseen_page(walk->pages, number, page);
    size_t start = number == 1 ? FILE_HEADER : 0;
    uint8_t type = readable ? page[start] : 0;
    bool interior = type == INDEX_INTERIOR || type == TABLE_INTERIOR;
    size_t pointers = start + (interior ? 12 : 8);
    size_t cells = readable ? big_endian(page + start + 3, 2) : 0;
    if ((!interior && type != INDEX_LEAF && type != TABLE_LEAF) || pointers + 2 * cells > PAGE) {
        walk->whole = false;
        return true;
    }
    for (size_t i = 0; i < cells; i++) {
        size_t at = big_endian(page + pointers + 2 * i, 2), skip = interior ? 4 : 0;
        if (at < pointers || at + 4 > PAGE)
            walk->whole = false;
        else if ((interior && !visit_page(walk, big_endian(page + at, 4), depth + 1, error)) ||
                 (type != TABLE_INTERIOR &&
                  !visit_cell(walk, (Bytes){page + at + skip, PAGE - at - skip}, type == TABLE_LEAF,
                              error)))
            return false;
    }
    return !interior || visit_page(walk, big_endian(page + start + 8, 4), depth + 1, error);
}

typedef struct {
    const char *table;
    int64_t page;
} Root;

static bool find_root(void *context, Values row, GError **error)
{
    Root *root = context;
    if (row.count == 5 && bytes_equal(row.at[1].bytes, bytes_of(root->table)))
        root->page = row.at[3].number;
    return true;
}

bool pages_each_row(Pages *pages, Database *sound, const char *table, int since, RowVisitor *visit,
                    void *context, bool *whole, GError **error)
{
    Root root = {table, 0};
    Walk schema = {pages, find_root, &root, true}, walk = {pages, visit, context, true};
    g_hash_table_remove(pages->seen, GSIZE_TO_POINTER(1));
    if (!visit_page(&schema, 1, 0, error))
        return false;
    if (root.page == 0 && since > pages->format)
        return true;
    bool ok = (root.page != 0 || database_query(sound, "SELECT * FROM sqlite_schema", NO_VALUES,
                                                find_root, &root, error)) &&
              visit_page(&walk, (uint64_t)root.page, 0, error);
    *whole &= walk.whole;
    return ok;
}

bool pages_each_stray_row(Pages *pages, RowVisitor *visit, void *context, GError **error)
{
    Walk walk = {pages, visit, context, true};
    /* Starting at the greatest depth keeps to the one page. */
    for (uint64_t number = 2; number <= pages->count; number++)
        if (!visit_page(&walk, number, DEPTH_MAX - 1, error))
            return false;
    return true;
}
