// mqlight-load.js URL TOPIC SECONDS
'use strict';
const assert = require('node:assert/strict');
const { Client, PATIENCE } = require('../mqlight/client');

const IN_FLIGHT = 500;
const WARM_UP_SECONDS = 1;
const [service, topic, duration] = process.argv.slice(2);

let sent = 0;

// Sends for this long, waits until everything has arrived, and returns the count.
async function pump(sender, inbox, seconds) {
  const first = sent;
  const end = performance.now() + seconds * 1000;
  const pending = [];
  const sendOne = () => {
    const body = Buffer.alloc(1024);
    body.writeUInt32BE(sent++);
    pending.push({ body, accepted: sender.send(topic, body) });
  };
  while (pending.length < IN_FLIGHT) sendOne();
  while (pending.length > 0) {
    const { body, accepted } = pending.shift();
    await accepted;
    await inbox.expect(body);
    if (performance.now() < end) sendOne();
  }
  return sent - first;
}

async function main() {
  const limit = (WARM_UP_SECONDS + Number(duration)) * 1000 + PATIENCE;
  setTimeout(() => assert.fail('the bridge stalled, or lost a message'), limit).unref();
  const [sender, receiver] = [new Client({ service }), new Client({ service })];
  await Promise.all([sender.started, receiver.started]);
  const inbox = await receiver.subscribe(topic, { qos: 1 });

  await pump(sender, inbox, WARM_UP_SECONDS);
  const start = performance.now();
  const messages = await pump(sender, inbox, Number(duration));
  console.log(JSON.stringify({ messages, seconds: (performance.now() - start) / 1000 }));
  await Promise.all([sender.stop(), receiver.stop()]);
  process.exit(0); // A client that has sent leaves a timer running.
}

main();
