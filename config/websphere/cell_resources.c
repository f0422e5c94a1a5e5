/* The JMS queues, topics and connection factories of a traditional cell. */
#include "config/websphere/cell.h"
#include "config/websphere/jndi.h"

static const char *property(const Element *holder, const char *tag, const char *name)
{
    guint at = 0;
    for (const Element *child = NULL; (child = element_next(holder, tag, &at));)
        if (setting_is((XmlSetting){.text = element_value(child, "name")}, name))
            return element_value(child, "value");
    return NULL;
}

static void import_admin_object(Importer *importer, const Element *object)
{
    const char *queue = property(object, "properties", "QueueName");
    JmsDestination destination = {
        .position = object->position,
        .jndi_name = element_value(object, "jndiName"),
        .is_topic = queue == NULL,
        .name = queue ? queue : property(object, "properties", "TopicName"),
        .bus = property(object, "properties", "BusName"),
        .topic_space = property(object, "properties", "TopicSpace"),
        .delivery_mode = property(object, "properties", "DeliveryMode"),
        .priority = property(object, "properties", "Priority"),
        .time_to_live = property(object, "properties", "TimeToLive"),
    };
    if (destination.is_topic && destination.jndi_name && !(destination.name && *destination.name)) {
        destination.name = "//.";
        IMPORTER_NOTE(importer, object->position,
                      "JNDI name %s has no topic name, so it receives its whole topic space; give "
                      "it one to publish",
                      importer_quote(importer, destination.jndi_name));
    }
    g_free(jndi_add_destination(importer, &destination));
}

static void import_factory(Importer *importer, const Element *factory)
{
    const Element *set = element_child(factory, "propertySet");
    jndi_add_factory(importer, factory->position, element_value(factory, "jndiName"),
                     property(set, "resourceProperties", "BusName"),
                     property(set, "resourceProperties", "ClientID"));
}

void cell_import_resources(Importer *importer, const Element *adapter)
{
    bool is_ours = element_is(adapter, "J2CResourceAdapter") &&
                   g_strcmp0(element_value(adapter, "name"), "SIB JMS Resource Adapter") == 0;
    for (guint i = 0; i < adapter->children->len; i++) {
        const Element *child = adapter->children->pdata[i];
        const char *jndi_name = element_value(child, "jndiName");
        if (is_ours && element_is(child, "j2cAdminObjects"))
            import_admin_object(importer, child);
        else if (is_ours && element_is(child, "factories"))
            import_factory(importer, child);
        else if (is_ours && element_is(child, "j2cActivationSpec"))
            jndi_note_activation_spec(importer, child->position, jndi_name);
        else if (jndi_name && element_is(adapter, "JMSProvider"))
            IMPORTER_NOTE(importer, child->position,
                          "JNDI name %s is not carried over: it belongs to another provider",
                          importer_quote(importer, jndi_name));
    }
}
