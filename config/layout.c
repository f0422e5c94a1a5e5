#include "config/layout.h"
#include "busmodel/topology/dialect.h"

const LayoutSection SECTIONS[] = {
    {"buses", DEFINITION_BUS, DEFINITION_KINDS, "name", NULL, "The buses of this process"},
    {"queues", DEFINITION_QUEUE, DEFINITION_BUS, "name", NULL, "Point-to-point destinations"},
    {"topic_spaces", DEFINITION_TOPIC_SPACE, DEFINITION_BUS, "name", NULL,
     "Publish and subscribe destinations"},
    {"aliases", DEFINITION_ALIAS, DEFINITION_BUS, "name", NULL,
     "Local names for destinations on any bus"},
    {"foreign_buses", DEFINITION_FOREIGN_BUS, DEFINITION_BUS, "name", NULL,
     "The other buses and brokers that this bus sends to"},
    {"foreign_destinations", DEFINITION_FOREIGN_DESTINATION, DEFINITION_BUS, "name", "bus",
     "Defaults and permissions for destinations on foreign buses"},
    {"pull", DEFINITION_PULL, DEFINITION_FOREIGN_BUS, "from", NULL,
     "Addresses on the foreign bus to take messages from"},
    {"topic_space_mappings", DEFINITION_MAPPING, DEFINITION_FOREIGN_BUS, "remote", NULL,
     "Topic spaces on the foreign bus whose publications reach local subscribers"},
    {"topics", DEFINITION_TOPIC, DEFINITION_TOPIC_SPACE, "name", NULL, "Roles for topic subtrees"},
    {0},
};

static const char *const LOG_LEVEL_NAMES[] = {"debug", "info", "warning", "error", NULL};
static const GLogLevelFlags LOG_LEVELS[] = {G_LOG_LEVEL_DEBUG, G_LOG_LEVEL_INFO,
                                            G_LOG_LEVEL_WARNING, G_LOG_LEVEL_CRITICAL};
static const char *const LOG_FORMATS[] = {"text", "json", NULL};

const Attribute TOP_KEYS[] = {
    {"data_dir", ATTRIBUTE_FILE, .fallback = "data",
     .help = "The folder for the SQLite store and the admin socket"},
    {"store", ATTRIBUTE_TEXT, .help = "A postgresql:// URL, to use in place of SQLite"},
    {"http", ATTRIBUTE_TEXT, .help = "HOST:PORT for the console, the API and the metrics"},
    {"log_level", ATTRIBUTE_CHOICE, .fallback = "info", .choices = LOG_LEVEL_NAMES,
     .help = "The least severe events to log"},
    {"log_format", ATTRIBUTE_CHOICE, .fallback = "text", .choices = LOG_FORMATS,
     .help = "The form of each log line"},
    {0},
};

const Attribute LISTENER_KEYS[] = {
    {"url", ATTRIBUTE_URL, .required = true,
     .help = "amqp://HOST:PORT, amqps:// for TLS, or ws:// and wss:// for WebSocket"},
    {"bus", ATTRIBUTE_NAME, .help = "The local bus of its clients; optional when there is one bus"},
    {"dialect", ATTRIBUTE_CHOICE, .fallback = "standard", .choices = DIALECT_NAMES,
     .help = "Which conventions its clients follow"},
    {"anonymous", ATTRIBUTE_FLAG, .fallback = "false",
     .help = "Admit clients without login even when users exist"},
    {"origins", ATTRIBUTE_ORIGIN, .list = true,
     .help = "The sites whose pages may connect over WebSocket"},
    {0},
};

const Attribute TLS_KEYS[] = {
    {"certificate_file", ATTRIBUTE_FILE, .help = "The PEM certificate chain to present"},
    {"key_file", ATTRIBUTE_FILE, .help = "The PEM key of that certificate"},
    {"ca_file", ATTRIBUTE_FILE, .help = "The only authority trusted for client certificates"},
    {0},
};

static const Attribute USER_KEYS[] = {
    {"name", ATTRIBUTE_NAME, .required = true, .help = "The user's name"},
    {"password_file", ATTRIBUTE_FILE,
     .help = "A file that holds the password; without it, only a certificate logs in"},
    {"groups", ATTRIBUTE_NAME, .list = true, .help = "The groups that the user is in"},
    {0},
};

static const Attribute LDAP_KEYS[] = {
    {"url", ATTRIBUTE_TEXT, .required = true,
     .help = "ldaps://HOST:PORT, or ldap://, which uses StartTLS unless on loopback"},
    {"ca_file", ATTRIBUTE_FILE,
     .help = "The only authority trusted for the directory's certificate"},
    {"bind_dn", ATTRIBUTE_TEXT,
     .help = "The entry to search as; otherwise users are found anonymously"},
    {"bind_password_file", ATTRIBUTE_FILE, .help = "A file that holds that entry's password"},
    {"user_base", ATTRIBUTE_TEXT, .required = true, .help = "The subtree of the users"},
    {"user_filter", ATTRIBUTE_TEXT, .fallback = "(uid={user})",
     .help = "Finds the one entry of a user"},
    {"group_base", ATTRIBUTE_TEXT,
     .help = "The subtree of the groups; without it, users have none"},
    {"group_filter", ATTRIBUTE_TEXT, .fallback = "(member={dn})",
     .help = "Finds a user's groups, each named by its cn"},
    {"timeout_seconds", ATTRIBUTE_NUMBER, .fallback = "5", .minimum = 1, .maximum = 60,
     .help = "For the directory's part in one login"},
    {0},
};

static const Attribute TOKEN_KEYS[] = {
    {"issuer", ATTRIBUTE_TEXT, .required = true, .help = "What the iss claim must be"},
    {"audience", ATTRIBUTE_TEXT, .required = true, .help = "What the aud claim must be or include"},
    {"jwks_file", ATTRIBUTE_FILE, .help = "The issuer's public keys, as a JSON Web Key Set"},
    {"jwks_url", ATTRIBUTE_TEXT,
     .help = "Where to fetch them instead: https://, or http:// on loopback"},
    {"ca_file", ATTRIBUTE_FILE, .help = "The only authority trusted for that server's certificate"},
    {"user_claim", ATTRIBUTE_TEXT, .fallback = "sub", .help = "The claim that names the user"},
    {"groups_claim", ATTRIBUTE_TEXT, .fallback = "groups",
     .help = "The claim that lists the groups; a.b is b within a"},
    {0},
};

static const Attribute USER_LIMIT_KEYS[] = {
    {"users", ATTRIBUTE_PRINCIPAL, .list = true, .required = true,
     .help = "Whom it limits, each on their own"},
    {"connections", ATTRIBUTE_NUMBER, .minimum = 1, .maximum = INT32_MAX,
     .help = "The most AMQP connections of one user"},
    {"links", ATTRIBUTE_NUMBER, .minimum = 1, .maximum = INT32_MAX,
     .help = "The most links on all of that user's connections"},
    {0},
};

const LoginPart LOGIN_PARTS[] = {
    {"users", "a user", USER_KEYS, true, "Local users that the file owns"},
    {"ldap", "login.ldap", LDAP_KEYS, false, "A directory that checks passwords and gives groups"},
    {"tokens", "login.tokens", TOKEN_KEYS, false, "The issuer whose signed JWTs log in"},
    {"limits", "a limit for users", USER_LIMIT_KEYS, true, "What one user may have open"},
    {0},
};

#define MIB(count) ((int64_t)(count) << 20)
#define PLENTY (INT64_C(1) << 50)
#define WEEK_SECONDS INT64_C(604800)

#define LIMITS(ROW)                                                                                \
    ROW(message_size, SIZE, 64, MIB(2000), "The largest message")                                  \
    ROW(frame_size, SIZE, 512, MIB(16), "The largest AMQP frame")                                  \
    ROW(nesting, NUMBER, 4, 256, "Levels of AMQP lists, maps and descriptors")                     \
    ROW(name_length, SIZE, 16, 32768, "The longest address, link name or client id")               \
    ROW(selector_length, SIZE, 1, MIB(1), "The longest selector")                                  \
    ROW(connections, NUMBER, 1, INT32_MAX, "Connections in the process")                           \
    ROW(links, NUMBER, 1, INT32_MAX, "Links on one connection")                                    \
    ROW(subscriptions, NUMBER, 1, INT32_MAX,                                                       \
        "Subscriptions in the process; also bounds temporary and transmission queues")             \
    ROW(unsettled, NUMBER, 1, INT32_MAX, "Deliveries that one consumer may hold")                  \
    ROW(transaction_messages, NUMBER, 1, INT32_MAX,                                                \
        "Sends and acknowledgements in one transaction")                                           \
    ROW(transaction_size, SIZE, 1, PLENTY, "Sent in the open transactions of one connection")      \
    ROW(transaction_seconds, NUMBER, 1, WEEK_SECONDS,                                              \
        "From a transaction's first work to its end")                                              \
    ROW(handshake_seconds, NUMBER, 1, WEEK_SECONDS, "From connecting to the AMQP open")            \
    ROW(idle_seconds, NUMBER, 1, WEEK_SECONDS, "Silence after which a peer counts as gone")        \
    ROW(buffer_memory, SIZE, 1024, PLENTY, "For messages arriving or awaiting their commit")       \
    ROW(cache_memory, SIZE, 0, PLENTY, "For waiting messages kept in memory")                      \
    ROW(total_memory, SIZE, 1024, PLENTY, "Of messages and indexes, at which producers wait")      \
    ROW(free_disk, SIZE, 0, PLENTY, "Disk space left at which producers wait")                     \
    ROW(hops, NUMBER, 1, 255, "Links that one message may cross")

#define LIMIT_KEY(member, type, least, most, text)                                                 \
    {#member, ATTRIBUTE_##type, .minimum = (least), .maximum = (most), .help = (text)},
#define LIMIT_OFFSET(member, ...) offsetof(Limits, member),

const Attribute LIMIT_KEYS[] = {LIMITS(LIMIT_KEY){0}};
static const size_t LIMIT_OFFSETS[] = {LIMITS(LIMIT_OFFSET)};
_Static_assert(G_N_ELEMENTS(LIMIT_OFFSETS) * sizeof(int64_t) == sizeof(Limits),
               "each member of Limits needs a row");

const Attribute HISTORY_KEYS[] = {
    {"keep_days", ATTRIBUTE_NUMBER, .fallback = "7", .maximum = 36500,
     .help = "How long message history is kept; 0 turns it off"},
    {"max_size", ATTRIBUTE_SIZE, .fallback = "1GiB", .minimum = 4096, .maximum = PLENTY,
     .help = "The disk space that history may take"},
    {"properties", ATTRIBUTE_TEXT, .list = true,
     .help = "Application properties whose values are recorded, to search by"},
    {0},
};

int64_t *limit_member(Limits *limits, const Attribute *key)
{
    return G_STRUCT_MEMBER_P(limits, LIMIT_OFFSETS[key - LIMIT_KEYS]);
}

GLogLevelFlags log_level_from_key(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(LOG_LEVELS); i++)
        if (g_strcmp0(LOG_LEVEL_NAMES[i], name) == 0)
            return LOG_LEVELS[i];
    return G_LOG_LEVEL_INFO;
}

const char *log_level_to_key(GLogLevelFlags level)
{
    for (size_t i = 0; i < G_N_ELEMENTS(LOG_LEVELS); i++)
        if (LOG_LEVELS[i] == level)
            return LOG_LEVEL_NAMES[i];
    return "info";
}
