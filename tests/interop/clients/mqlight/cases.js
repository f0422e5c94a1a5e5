// IBM's Node client. LightCases.java has the same cases for the Java client.
'use strict';
const assert = require('node:assert/strict');
const { setTimeout: sleep } = require('node:timers/promises');

const HOUR = 3600000;
const LASTING = { qos: 1, ttl: HOUR };

async function pair(scenario) {
  return [await scenario.start('sender'), await scenario.start('receiver')];
}

module.exports = {
  async everyPairOfQualitiesDelivers(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    for (const receiving of [0, 1]) {
      const topic = `${name}/${receiving}`;
      const inbox = await receiver.subscribe(topic, { qos: receiving });
      for (const qos of [0, 1]) {
        await sender.call('send', topic, `${qos}`, { qos });
        assert.equal((await inbox.expect(`${qos}`)).message.topic, topic);
      }
    }
  },

  async wildcardsMatchLevels(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    const one = await receiver.subscribe(`${name}/+/end`, { qos: 1 });
    const any = await receiver.subscribe(`${name}/#`, { qos: 1 });
    for (const suffix of ['', '/a/b/end', '/a/end', '//end']) {
      await sender.send(name + suffix, `at${suffix}`);
    }
    assert.equal((await one.expect('at/a/end', 'at//end')).message.topic, `${name}//end`);
    await any.expect('at', 'at/a/b/end', 'at/a/end', 'at//end');
  },

  async aPublishedWildcardIsRefused(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    const inbox = await receiver.subscribe(`${name}/#`, { qos: 1 });
    await assert.rejects(sender.send(`${name}/#`, 'wild'), (error) =>
      JSON.stringify(error).includes('wildcard'),
    );
    await sender.send(name, 'tame');
    await inbox.expect('tame');
  },

  async aRefusedSubscriptionIsFinal(scenario) {
    const receiver = await scenario.start('receiver');
    await assert.rejects(receiver.subscribe('a/'.repeat(200), { qos: 1 }), {
      name: 'NotPermittedError',
      message: /levels/,
    });
  },

  async aShareDividesTheWork(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    const first = await receiver.subscribe(name, { qos: 1, share: 'workers' });
    const second = await sender.subscribe(name, { qos: 1, share: 'workers' });
    const auditor = await receiver.subscribe(name, { qos: 1 });
    await sender.send(name, 'work', 'work', 'work', 'work');
    await first.expect('work', 'work');
    await second.expect('work', 'work');
    await auditor.expect('work', 'work', 'work', 'work');
  },

  async onlyUnconfirmedMessagesComeAgain(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    const inbox = await receiver.subscribe(name, { ...LASTING, autoConfirm: false });
    await sender.send(name, 'confirmed', 'unconfirmed');
    const first = await inbox.expect('confirmed');
    await inbox.expect('unconfirmed');
    first.message.confirmDelivery();
    const again = await scenario.restart(receiver, 'receiver');
    await (await again.subscribe(name, LASTING)).expect('unconfirmed');
  },

  async creditCapsUnconfirmedMessages(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    const inbox = await receiver.subscribe(name, { qos: 1, autoConfirm: false, credit: 2 });
    await sender.send(name, '1', '2', '3');
    const held = [await inbox.expect('1'), await inbox.expect('2')];
    await inbox.expectQuiet();
    held.forEach((delivery) => delivery.message.confirmDelivery());
    await inbox.expect('3');
  },

  async smallCreditKeepsFlowing(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    const bodies = Array.from({ length: 20 }, (_, number) => `${number}`);
    for (const qos of [0, 1]) {
      const inbox = await receiver.subscribe(`${name}/${qos}`, { qos, credit: 1 });
      await sender.send(`${name}/${qos}`, ...bodies);
      await inbox.expect(...bodies);
    }
  },

  async withoutCreditMessagesWait(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    const inbox = await receiver.subscribe(name, { ...LASTING, credit: 0 });
    await sender.send(name, 'waiting');
    await inbox.expectQuiet();
    const again = await scenario.restart(receiver, 'receiver');
    await (await again.subscribe(name, LASTING)).expect('waiting');
  },

  async withoutTtlADestinationEndsWithItsSubscriber(scenario, name) {
    const receiver = await scenario.start('receiver');
    await receiver.subscribe(name, { qos: 1 });
    await receiver.subscribe(name, { qos: 1, share: 'workers' });
    await scenario.awaitSubscriptions(2);
    await receiver.stop();
    await scenario.awaitSubscriptions(0);
  },

  async eachSubscribeReplacesTheTtl(scenario, name) {
    let receiver = await scenario.start('receiver');
    await receiver.subscribe(name, { qos: 1, ttl: 4294967295000 });
    receiver = await scenario.restart(receiver, 'receiver');
    await scenario.awaitSubscriptions(1);
    await receiver.subscribe(name, { qos: 1, ttl: 1000 });
    await receiver.stop();
    await scenario.awaitSubscriptions(0);
  },

  async unsubscribeKeepsTheDestinationUnlessTtlIsZero(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    for (const share of [undefined, 'workers']) {
      await receiver.subscribe(name, { ...LASTING, share });
      await receiver.call('unsubscribe', name, share, {});
      await sender.send(name, 'kept');
      await (await receiver.subscribe(name, { ...LASTING, share })).expect('kept');
      await receiver.call('unsubscribe', name, share, { ttl: 0 });
      await scenario.awaitSubscriptions(0);
    }
  },

  async aShareOutlivesOneMemberUnsubscribing(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    await receiver.subscribe(name, { ...LASTING, share: 'workers' });
    const staying = await sender.subscribe(name, { ...LASTING, share: 'workers' });
    await receiver.call('unsubscribe', name, 'workers', { ttl: 0 });
    await sender.send(name, '1', '2');
    await staying.expect('1', '2');
  },

  async messagesExpireAndShowTheirTtl(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    await receiver.subscribe(name, { ...LASTING, credit: 0 });
    for (const ttl of [1, HOUR]) await sender.call('send', name, `${ttl}`, { qos: 1, ttl });
    await sleep(20);
    const again = await scenario.restart(receiver, 'receiver');
    const { message } = await (await again.subscribe(name, LASTING)).expect(`${HOUR}`);
    assert.ok(message.ttl > 0 && message.ttl < HOUR, `${message.ttl}`);
  },

  async aLargeMessageArrives(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    const inbox = await receiver.subscribe(name, { qos: 1 });
    const body = Buffer.alloc(300000, 'large');
    await sender.send(name, body);
    await inbox.expect(body);
  },

  async aNewerClientTakesOver(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    await receiver.subscribe(name, { ...LASTING, credit: 0 });
    await sender.send(name, 'inherited');
    const newer = await scenario.start('receiver');
    assert.equal((await receiver.firstError).name, 'ReplacedError');
    await (await newer.subscribe(name, LASTING)).expect('inherited');
  },

  async aSubscriberReconnectsByItself(scenario, name) {
    const inbox = await (await scenario.start('receiver')).subscribe(name, LASTING);
    await scenario.ask('crash');
    await (await scenario.start('sender')).send(name, 'after');
    await inbox.expect('after');
  },

  async atLeastOnceSurvivesACrash(scenario, name) {
    const [sender, receiver] = await pair(scenario);
    await receiver.subscribe(name, LASTING);
    await receiver.stop();
    await sender.send(name, 'stored');
    await sender.stop();
    await scenario.ask('crash');
    await (await (await scenario.start('receiver')).subscribe(name, LASTING)).expect('stored');
  },
};
