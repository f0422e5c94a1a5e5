// Steps of the tests that involve several clients or another bridge.
'use strict';
const assert = require('node:assert/strict');

// As in java/Scenario.java.
const TOPIC = '/größe 50%/a:b';
const TEXT = 'héllo €';
const BYTES = Buffer.from([0, 1, 255]);
const OBJECT = { price: 12 };

async function subscribe(scenario, name) {
  return (await scenario.start('receiver')).subscribe(`${name}/#`, { qos: 1, ttl: 3600000 });
}

module.exports = {
  leaveSubscription: subscribe,

  async sendSamples(scenario, name) {
    const sender = await scenario.start('sender');
    await sender.call('send', name + TOPIC, TEXT, { qos: 1, properties: { colour: 'red' } });
    await sender.send(name + TOPIC, BYTES, OBJECT);
  },

  async expectSamples(scenario, name) {
    const inbox = await subscribe(scenario, name);
    const { message } = await inbox.expect(TEXT);
    assert.equal(message.topic, name + TOPIC);
    assert.equal(message.properties.colour, 'red');
    // A TextMessage has no content type.
    const fromJms = (await scenario.ask('sender')) === 'jms';
    await inbox.expect(BYTES, fromJms ? JSON.stringify(OBJECT) : OBJECT);
  },

  async expectFiveOthersThenText(scenario, name) {
    const inbox = await subscribe(scenario, name);
    for (let count = 0; count < 5; count++) await inbox.next();
    await inbox.expect('last');
  },

  async logInOverTls(scenario, name) {
    const login = {
      user: await scenario.ask('user'),
      password: await scenario.ask('password'),
      sslTrustCertificate: await scenario.ask('certificate'),
    };
    const client = await scenario.start('ann', login);
    const inbox = await client.subscribe(name, { qos: 1 });
    await client.send(name, TEXT);
    await inbox.expect(TEXT);
    await assert.rejects(scenario.start('guess', { ...login, password: 'wrong' }), {
      name: 'SecurityError',
    });
  },
};
