<!-- The shop on Liberty's own bus. The tests add its features and its HTTP port. -->
<server>
  <messagingEngine>
    <queue id="NewOrders" maxRedeliveryCount="3" redeliveryInterval="10"
           exceptionDestination="Failed"/>
    <queue id="Failed"/>
    <queue id="Invoices"/>
    <queue id="Journal"/>
    <queue id="Quotes"/>
    <topicSpace id="Events"/>
  </messagingEngine>

  <jmsConnectionFactory id="Shop" jndiName="jms/Shop">
    <properties.wasJms persistentMapping="AssuredPersistent"/>
  </jmsConnectionFactory>
  <jmsQueueConnectionFactory jndiName="jms/Queues">
    <properties.wasJms persistentMapping="AssuredPersistent"/>
  </jmsQueueConnectionFactory>
  <jmsQueue id="NewOrders" jndiName="jms/NewOrders">
    <properties.wasJms queueName="NewOrders"/>
  </jmsQueue>
  <jmsQueue id="Quotes" jndiName="jms/Quotes"><properties.wasJms queueName="Quotes"/></jmsQueue>
  <jmsQueue jndiName="jms/Failed"><properties.wasJms queueName="Failed"/></jmsQueue>
  <jmsQueue id="Invoices" jndiName="jms/Invoices">
    <properties.wasJms queueName="Invoices"/>
  </jmsQueue>
  <jmsQueue jndiName="jms/Journal"><properties.wasJms queueName="Journal"/></jmsQueue>
  <jmsTopic id="News" jndiName="jms/News"><properties.wasJms topicName="news"/></jmsTopic>
  <jmsTopic id="Placed" jndiName="jms/Placed">
    <properties.wasJms topicName="orders/placed" topicSpace="Events"/>
  </jmsTopic>

  <jmsActivationSpec id="shop/OrderMDB">
    <properties.wasJms destinationRef="NewOrders" maxConcurrency="4"/>
  </jmsActivationSpec>
  <jmsActivationSpec id="shop/AuditMDB">
    <properties.wasJms destinationRef="Placed" destinationType="javax.jms.Topic"
                       subscriptionDurability="Durable" clientId="shop" subscriptionName="audit"/>
  </jmsActivationSpec>
  <jmsActivationSpec id="shop/NewsMDB">
    <properties.wasJms destinationRef="News" destinationType="javax.jms.Topic"
                       connectionFactoryLookup="jms/Shop"/>
  </jmsActivationSpec>
  <jmsActivationSpec id="shop/InvoiceMDB"><properties.wasJms/></jmsActivationSpec>
  <jmsActivationSpec id="shop/QuoteMDB">
    <properties.wasJms destinationRef="Quotes"/>
  </jmsActivationSpec>

  <dataSource jndiName="jdbc/Shop" type="javax.sql.XADataSource">
    <jdbcDriver><library><file name="${server.config.dir}/derby.jar"/></library></jdbcDriver>
    <properties.derby.embedded databaseName="${server.config.dir}/database" createDatabase="create"/>
  </dataSource>
  <transaction heuristicRetryInterval="1"/>
  <webApplication location="${server.config.dir}/shop.war"/>
</server>
