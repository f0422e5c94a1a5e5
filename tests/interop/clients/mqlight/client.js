// Promises over the callbacks of IBM's Node client.
'use strict';
const { EventEmitter, on, once } = require('node:events');
const { promisify } = require('node:util');
const { setTimeout: sleep } = require('node:timers/promises');
const assert = require('node:assert/strict');
const mqlight = require('mqlight');

const PATIENCE = 30000; // Milliseconds. It bounds hangs; no case asserts on speed.

class Inbox {
  constructor() {
    this.arrivals = new EventEmitter();
    this.messages = on(this.arrivals, 'message');
    this.unread = 0;
  }

  add(data, delivery) {
    this.unread++;
    this.arrivals.emit('message', data, delivery);
  }

  async next() {
    const { value } = await this.messages.next();
    this.unread--;
    return value;
  }

  // Returns the delivery of the last of them.
  async expect(...bodies) {
    let data, delivery;
    for (const body of bodies) {
      [data, delivery] = await this.next();
      assert.deepEqual(data, body);
    }
    return delivery;
  }

  async expectQuiet() {
    await sleep(200);
    assert.equal(this.unread, 0);
  }
}

class Client {
  constructor(options) {
    this.api = mqlight.createClient(options);
    this.started = once(this.api, 'started');
    this.firstError = new Promise((resolve) => this.api.on('error', resolve));
    this.inboxes = new Map();
    this.api.on('message', (data, delivery) => {
      const { share, topicPattern } = delivery.destination;
      this.inboxes.get(`${share}:${topicPattern}`).add(data, delivery);
    });
  }

  call(method, ...parameters) {
    return promisify(this.api[method]).apply(this.api, parameters);
  }

  async subscribe(pattern, { share, ...options }) {
    const inbox = new Inbox();
    this.inboxes.set(`${share}:${pattern}`, inbox);
    await this.call('subscribe', pattern, share, options);
    return inbox;
  }

  async send(topic, ...bodies) {
    for (const body of bodies) await this.call('send', topic, body, { qos: 1 });
  }

  stop() {
    return this.call('stop');
  }
}

module.exports = { Client, PATIENCE };
