#include "config/websphere/import.h"
#include "tests/unit/config/support.h"
#include <ftw.h>
#include <stdio.h>

#define SERVER(body) "<server>" body "</server>"
#define ENGINE(body) "<messagingEngine>" body "</messagingEngine>"
#define DEPTH(value) ENGINE("<queue id='q' maxMessageDepth='" value "'/>")
#define FILES(...) ((const char *const[]){__VA_ARGS__, NULL})

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

/* `files` alternates names and contents. Returns the YAML, the JNDI file and the notes as one
 * text, or the error. */
static char *import_files(const char *const *files)
{
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    for (; *files; files += 2) {
        g_autofree char *path = g_build_filename(folder, files[0], NULL);
        g_autofree char *parent = g_path_get_dirname(path);
        g_mkdir_with_parents(parent, 0700);
        cr_assert(g_file_set_contents_full(path, files[1], -1, 0, 0600, NULL));
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(Import) import = import_websphere(folder, NULL, NULL, &error);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return import ? g_strconcat(import->yaml, import->jndi, import->notes, NULL)
                  : g_strdup(error->message);
}

typedef struct {
    const char *const *files;
    const char *want, *unwanted;
} Row;

static void expect_rows(const Row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        g_autofree char *got = import_files(rows[i].files);
        EXPECT_CONTAINS(got, rows[i].want);
        if (rows[i].unwanted)
            EXPECT_LACKS(got, rows[i].unwanted);
    }
}

#define INCLUDING(rule)                                                                            \
    FILES("server.xml",                                                                            \
          SERVER(ENGINE("<queue id='q' maxMessageDepth='1' maxRedeliveryCount='2'/>"               \
                        "<queue id='p'/><topicSpace id='s'/>") "<include "                         \
                                                               "location='in/"                     \
                                                               "more.xml' "                        \
                                                               "onConflict='" rule "'/>"),         \
          "in/more.xml", SERVER(DEPTH("7")))

Test(import, liberty_files_merge_in_order)
{
    const Row rows[] = {
        {INCLUDING("MERGE"), "max_depth: 7\n    max_failed_deliveries: 2\n", "note:"},
        {INCLUDING("REPLACE"), "max_depth: 7\n", "max_failed_deliveries"},
        {INCLUDING("REPLACE"), "- name: s\n", "- name: p\n"},
        {INCLUDING("REPLACE"), "server.xml:1: note: this 'queue' is not carried over", NULL},
        {INCLUDING("IGNORE"), "max_depth: 1\n", "max_depth: 7"},
        {FILES("server.xml", SERVER(DEPTH("1") DEPTH("7"))), "max_depth: 7\n", "note:"},
        {FILES("server.xml", SERVER(DEPTH("7")), "configDropins/defaults/a.xml",
               SERVER(DEPTH("1"))),
         "max_depth: 7\n", NULL},
        {FILES("server.xml", SERVER(DEPTH("1")), "configDropins/overrides/b.xml",
               SERVER(DEPTH("7")), "configDropins/overrides/a.xml", SERVER(DEPTH("2"))),
         "max_depth: 7\n", NULL},
        {FILES("server.xml", SERVER("<include location='${server.config.dir}/in/'/>"), "in/a.xml",
               SERVER("<include location='b.inc'/>"), "in/b.inc", SERVER(DEPTH("7"))),
         "max_depth: 7\n", "note:"},
        {FILES("server.xml", SERVER("\n<include location='gone.xml'/>")),
         "server.xml:2: note: the include 'gone.xml' is absent", NULL},
        {FILES("server.xml", SERVER("<include location='./server.xml'/>" DEPTH("7"))),
         "includes itself", NULL},
        {FILES("server.xml",
               SERVER("<include location='https://u:hunter2@config.invalid/a.xml'/>")),
         "a URL, which is not fetched", "hunter2"},
    };
    expect_rows(rows, G_N_ELEMENTS(rows));
}

Test(import, liberty_variables_follow_their_precedence)
{
#define USING(variable)                                                                            \
    "server.xml", SERVER(DEPTH("${my.depth}") "<variable name='my.depth' " variable "/>")
    const Row rows[] = {
        {FILES(USING("defaultValue='7'")), "max_depth: 7\n", NULL},
        {FILES(USING("defaultValue='1'"), "server.env", "# x\r\nMY_DEPTH=7\r\n"), "max_depth: 7\n",
         NULL},
        {FILES(USING(""), "server.env", "my_depth=1", "bootstrap.properties",
               "! x\nmy.depth : 7\\\n  \\u0030"),
         "max_depth: 70\n", NULL},
        {FILES(USING(""), "bootstrap.properties", "bootstrap.include=b", "b", "my.depth=7"),
         "max_depth: 7\n", NULL},
        {FILES(USING(""), "bootstrap.properties", "my.depth=1", "variables/my.depth", "7\n"),
         "max_depth: 7\n", NULL},
        {FILES(USING("value='${n*2}'"), "variables/a.properties", "my.depth=1\nn=35"),
         "max_depth: 70\n", NULL},
        {FILES(USING("value='${1/0}'")), "the variable '1/0' is unresolved", NULL},
        {FILES(USING("")),
         "maxMessageDepth is not carried over: the variable 'my.depth' is unresolved", NULL},
        {FILES(USING("value='${my.depth}${my.depth}'")), "refers to itself", NULL},
    };
    expect_rows(rows, G_N_ELEMENTS(rows));
}

#define IN_ENGINE(body) FILES("server.xml", SERVER(ENGINE(body)))

Test(import, liberty_destinations_keep_their_behaviour_or_get_a_note)
{
    const Row rows[] = {
        {IN_ENGINE("<queue id='q'/>"), "- name: q\n    max_depth: 50000\n", "note:"},
        {IN_ENGINE("<queue id='Busbridge.State'/>"), "the JMS connector's own", "name: Busbridge"},
        {IN_ENGINE("<queue id='null'/>"), "- name: \"null\"\n", NULL},
        {IN_ENGINE("<queue id='q'><sendAllowed> false </sendAllowed></queue>"),
         "send_allowed: false", "note:"},
        {IN_ENGINE("<queue id='q' failedDeliveryPolicy='KEEP_TRYING'/>"),
         "max_failed_deliveries: 2147483647", NULL},
        {IN_ENGINE("<queue id='q' failedDeliveryPolicy='DISCARD'/>"), "never discarded", NULL},
        {IN_ENGINE("<queue id='q' forceReliability='ExpressNonPersistent'/>"), "no ceiling",
         "delivery_mode"},
        {IN_ENGINE("<queue id='q'\n a='>'\n maxQueueDepth='5' password='hunter2'/>"),
         "server.xml:3: note: attribute 'maxQueueDepth' of queue 'q' is not carried over",
         "hunter2"},
        {IN_ENGINE("<queue id='q' maxMessageDepth='lots'/>"), "not 'lots'", NULL},
        {IN_ENGINE("<queue id='q' exceptionDestination='a?b'/><queue id='a?b'/>"),
         "exception_destination: a\\?b\n", "note:"},
        {IN_ENGINE("<queue id='q' exceptionDestination='gone'/>"),
         "so its exception_destination is not carried over", "exception_destination:"},
        {IN_ENGINE("<alias id='a' sendAllowed='true'/>"), "target: Default.Queue", "send_allowed"},
        {IN_ENGINE("<alias id='a' targetDestination='gone'/><alias id='b' targetDestination='a'/>"),
         "alias 'b' targets unknown destination 'a', so it is not carried over", "aliases:"},
        {IN_ENGINE("<alias id='a' targetDestination='${gone}'/>"), "is unresolved", "aliases:"},
        {IN_ENGINE("<topicSpace id='q'/><queue id='q'/>"), "the queue of that name comes first",
         NULL},
        {IN_ENGINE("<queue id='Default.Topic.Space'/><queue/>"), "a name may not be empty", NULL},
        {FILES("server.xml", SERVER("")), "has no messaging engine", "queues:"},
        {FILES("server.xml",
               SERVER("<featureManager><feature>messagingServer-3.0</feature></featureManager>")),
         "- name: Default.Queue", "note:"},
    };
    expect_rows(rows, G_N_ELEMENTS(rows));
}

#define JMS(tag, properties)                                                                       \
    FILES("server.xml",                                                                            \
          SERVER("<" tag " jndiName='jms/a b'><properties.wasJms " properties "/></" tag ">"))

Test(import, jndi_names_are_kept)
{
    const Row rows[] = {
        {JMS("jmsQueue", ""), "queue.jms/a\\ b = Default.Queue\n", NULL},
        {JMS("jmsQueue", "queueName='é?' timeToLive='1m30s' priority='7'"),
         "= \\u00e9\\\\??priority=7&timeToLive=90\n", NULL},
        {JMS("jmsQueue", "timeToLive='100'"), "Default.Queue?timeToLive=100\n", "becomes"},
        {JMS("jmsQueue", "timeToLive='2m'"), "'2m' becomes 120 ms", NULL},
        {JMS("jmsQueue", "timeToLive='0'"), "= Default.Queue\n", NULL},
        {JMS("jmsQueue", "queueName='q' timeToLive='soon'"), "'soon' is not a valid value",
         "=soon"},
        {JMS("jmsQueue", "queueName='${gone}'"), "is unresolved", "queue.jms"},
        {JMS("jmsTopic", "topicSpace='s' deliveryMode='NonPersistent'"),
         "topic.jms/a\\ b = Default.Topic?topicSpace=s&deliveryMode=NonPersistent\n", NULL},
        {JMS("jmsConnectionFactory", "clientID='a&amp;b' userName='u' password='hunter2'"),
         "connectionfactory.jms/a\\ b = amqp://127.0.0.1:5672?jms.clientID=a%26b\n", "hunter2"},
        {FILES("server.xml", SERVER("<jmsQueue jndiName='q'><properties.wmqJms/></jmsQueue>")),
         "belongs to another provider", "queue.q"},
    };
    expect_rows(rows, G_N_ELEMENTS(rows));
}

Test(import, files_that_cannot_be_trusted_are_refused)
{
    const Row rows[] = {
        {FILES("server.xml", "<server>\n<queue></server>"),
         "server.xml:2:10: error: invalid XML: mismatched tag", NULL},
        {FILES("server.xml", ""), "invalid XML: no element found", NULL},
        {FILES("server.xml", "<project/>"), "expected a Liberty file", NULL},
        {FILES("server.xml", SERVER("<include location='a.xml'/>"), "a.xml", "<server"),
         "a.xml:1:1: error:", NULL},
        {FILES("server.xml", "<!DOCTYPE server [<!ENTITY e SYSTEM 'secret'>]>" SERVER("&e;"),
               "secret", "hunter2"),
         "DOCTYPE with entities or an external DTD is not read", "hunter2"},
        {FILES("server.xml", "<!DOCTYPE server SYSTEM 'a.dtd'>" SERVER("")), "is not read", NULL},
        {FILES("server.xml", "\xef\xbb\xbf<!DOCTYPE xml>" SERVER(DEPTH("7"))), "max_depth: 7\n",
         NULL},
        {FILES("readme.txt", ""), "found no server.xml in this folder, and no bus", NULL},
    };
    expect_rows(rows, G_N_ELEMENTS(rows));
}

#define DESTINATIONS(body) FILES("buses/Main/sib-destinations.xml", "<xmi:XMI>" body "</xmi:XMI>")

Test(import, a_cell_loses_only_what_it_notes)
{
    const Row rows[] = {
        {FILES("Main/sib-destinations.xml", "<s:SIBQueue identifier='q'/>"),
         "- name: Main\n  queues:", NULL},
        {DESTINATIONS("<s:SIBQueue identifier='q' exceptionDestination=''/>"), "2147483647", NULL},
        {DESTINATIONS("<s:SIBQueue identifier='q' defaultPriority='0'/>"), "name: q", "priority"},
        {DESTINATIONS(
             "<s:SIBDestinationAlias identifier='a' targetIdentifier='q' reliability='INHERIT' "
             "overrideOfQOSByProducerAllowed='FALSE'/><s:SIBQueue identifier='q' "
             "reliability='EXPRESS_NONPERSISTENT'/>"),
         "delivery_mode: nonpersistent", NULL},
        {DESTINATIONS("<s:SIBPort identifier='p'/>"), "'SIBPort' 'p' is not carried over", NULL},
        {DESTINATIONS("<s:SIBDestinationForeign identifier='d'/>"), "unknown foreign bus ''",
         "foreign_destinations"},
        {DESTINATIONS(
             "<s:SIBQueue identifier='q'/>"
             "<s:SIBDestinationAlias identifier='a' targetBus='Gone' targetIdentifier='q'/>"),
         "unknown foreign bus 'Gone', so it is not carried over", "aliases:"},
    };
    expect_rows(rows, G_N_ELEMENTS(rows));
}

#define POINT(kind, more)                                                                          \
    "<localizationPoints xmi:type='s:SIB" kind "LocalizationPoint' identifier='q@e' " more "/>"
#define ENGINES(one, other)                                                                        \
    FILES("Main/sib-destinations.xml", "<s:SIBQueue identifier='q'/>", "a/sib-engines.xml",        \
          "<s:SIBMessagingEngine>" one "</s:SIBMessagingEngine>", "b/sib-engines.xml",             \
          "<s:SIBMessagingEngine highMessageThreshold='5'>" other "</s:SIBMessagingEngine>")

Test(import, the_points_of_a_partitioned_queue_add_up)
{
#define LARGE POINT("Queue", "highMessageThreshold='900'")
#define CLOSED POINT("Queue", "sendAllowed='false'")
    const Row rows[] = {
        {ENGINES(LARGE, LARGE), "max_depth: 1800\n", NULL},
        {ENGINES(LARGE, CLOSED), "max_depth: 905\n", "send_allowed"},
        {ENGINES(LARGE, CLOSED), "has 2 queue points", NULL},
        {ENGINES(CLOSED, CLOSED), "max_depth: 50005\n    send_allowed: false", NULL},
        {ENGINES(LARGE, POINT("Mediation", "highMessageThreshold='1'")), "max_depth: 900\n", NULL},
    };
    expect_rows(rows, G_N_ELEMENTS(rows));
}

#define MQ(more, channel)                                                                          \
    FILES("Main/sib-bus.xml",                                                                      \
          "<s:SIBus><foreignBus name='M'><virtualLink xmi:type='s:SIBVirtualMQLink'>"              \
          "<linkRef name='l'/></virtualLink></foreignBus>" more "</s:SIBus>",                      \
          "sib-engines.xml",                                                                       \
          "<s:SIBMessagingEngine><mqLink name='l'><senderChannel " channel                         \
          "/></mqLink></s:SIBMessagingEngine>")

Test(import, an_mq_link_uses_amqp_where_it_can)
{
    const Row rows[] = {
        {MQ("", "connameList='a.test(1414),b.test(1414)'"),
         "kind: ibm-mq\n    url: ['amqp://a.test:5672']", NULL},
        {MQ("", ""), "give it kind ibm-mq and a url", "kind: ibm-mq"},
        {MQ("<foreignBus name='N' nextHop='M'/>", "hostName='a.test'"), "next_hop: M",
         "kind: ibm-mq"},
    };
    expect_rows(rows, G_N_ELEMENTS(rows));
}

#define ROLES(bus, destinations, roles)                                                            \
    FILES("Main/sib-bus.xml", "<s:SIBus " bus "/>", "Main/sib-destinations.xml",                   \
          "<xmi:XMI>" destinations "</xmi:XMI>", "Main/sib-authorisations.xml",                    \
          "<s:SIBAuthSpace><user xmi:id='1' identifier='ann'/><user xmi:id='2' "                   \
          "identifier='bob'/>" roles "</s:SIBAuthSpace>")
#define ALIAS(more)                                                                                \
    "<s:SIBQueue identifier='q'/><s:SIBDestinationAlias identifier='a' targetIdentifier='q' " more \
    "/>"
#define ALIAS_ROLES "<alias identifier='a'><sender><user href='#2'/></sender></alias>"
#define TOPIC_ROLES                                                                                \
    "<topicSpace identifier='s'><topicSpaceBase><receiver user='1'/></topicSpaceBase>"             \
    "<topic identifier='t' inheritSender='false' inheritReceiver='false'><receiver user='1 "       \
    "2'/></topic></topicSpace>"

Test(import, the_roles_of_a_cell_grant_no_more_than_they_did)
{
    const Row rows[] = {
        {ROLES("secure='false'", "", "<busConnect user='1'/>"), "is not secure", "connectors"},
        {ROLES("", "", "<busConnect user='1 9'/>"), "member '9' is not carried over", NULL},
        {ROLES("", "", "<queue identifier='gone'/>"), "queue 'gone' are not carried over", NULL},
        {ROLES("", ALIAS(""), ALIAS_ROLES), "target: q", "bob"},
        {ROLES("", ALIAS("delegateAuthorizationCheckToTarget='false'"), ALIAS_ROLES),
         "senders: [bob]", NULL},
        {ROLES("", "<s:SIBTopicSpace identifier='s'/>", TOPIC_ROLES),
         "- name: t\n      senders: []\n      receivers: [ann]\n      inherit: false", NULL},
        {ROLES("", "<s:SIBTopicSpace identifier='s' topicAccessCheckRequired='false'/>",
               TOPIC_ROLES),
         "receivers: [ann]", "topics:"},
    };
    expect_rows(rows, G_N_ELEMENTS(rows));
}

#define REGISTRY(more)                                                                             \
    FILES("server.xml", SERVER("<ldapRegistry baseDN='o=x' port='389' " more "/>"))

Test(import, a_directory_is_carried_over_without_its_password)
{
    const Row rows[] = {
        {REGISTRY("host='d.test' bindDN='cn=r' bindPassword='hunter2'"), "url: ldap://d.test:389\n",
         "hunter2"},
        {REGISTRY("host='d.test' sslEnabled='true' ldapType='Microsoft Active Directory'"),
         "user_filter: (&(sAMAccountName={user})(objectcategory=user))", "StartTLS"},
        {REGISTRY("host='d.test' recursiveSearch='true'"),
         "'recursiveSearch' of ldapRegistry is not carried over", NULL},
        {REGISTRY("host='${gone}'"),
         "ldapRegistry is not carried over: login.ldap needs the key 'url'", "login:"},
    };
    expect_rows(rows, G_N_ELEMENTS(rows));
}
