// The client's end of client_driver.py.
'use strict';
const assert = require('node:assert/strict');
const readline = require('node:readline');
const { createHash } = require('node:crypto');
const { setTimeout: sleep } = require('node:timers/promises');
const { Client, PATIENCE } = require('./client');
const cases = { ...require('./cases'), ...require('./steps') };

const input = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();

class Scenario {
  constructor(name) {
    this.name = name;
    this.clients = [];
  }

  async ask(...question) {
    console.log(['ask', ...question].join('\t'));
    return (await input.next()).value;
  }

  async awaitSubscriptions(count) {
    while (Number(await this.ask('subscriptions', this.name)) !== count) await sleep(50);
  }

  async start(role, options = {}) {
    const id = role + createHash('sha256').update(this.name).digest('hex').slice(0, 8);
    const client = new Client({ service: await this.ask('mqlight_url'), id, ...options });
    this.clients.push(client);
    await client.started;
    return client;
  }

  async restart(client, role) {
    await client.stop();
    return this.start(role);
  }
}

async function run(line) {
  const [step, name] = line.split('\t');
  if (step === '*') {
    assert.deepEqual(name.split(','), Object.keys(require('./cases')));
    return;
  }
  const scenario = new Scenario(name);
  try {
    await cases[step](scenario, name);
  } finally {
    await Promise.all(scenario.clients.map((client) => client.stop()));
  }
}

async function main() {
  for (let line; (line = (await input.next()).value); ) {
    const watchdog = setTimeout(() => process.exit(1), PATIENCE);
    const result = await run(line).then(
      () => 'passed',
      (failure) => `failed\t${failure.stack.replaceAll('\n', '\t')}`,
    );
    clearTimeout(watchdog);
    console.log(result);
  }
}

main();
