// Collects the trace under one filter. The server numbers the events, so a jump is a hole.

import { request } from './live.js';

const keptRows = 400;

export class Feed {
  rows = [];
  #epoch = '';
  #after = 0;
  #made = 0;

  constructor(search) {
    this.search = search;
  }

  // fetch returns what is new, and leaves it to add, since the user may have paused meanwhile.
  fetch() {
    const params = new URLSearchParams(this.search);
    params.set('epoch', this.#epoch);
    params.set('after', this.#after);
    return request(`console/trace?${params}`);
  }

  add({ epoch, events }) {
    if (epoch !== this.#epoch) {
      if (this.rows.length) this.#hole('Nobody was watching here, so events may be missing');
      this.#after = (events[0]?.number ?? 1) - 1;
      this.#epoch = epoch;
    }
    for (const event of events) {
      const skipped = event.number - this.#after - 1;
      if (skipped < 0) continue;
      if (skipped > 0) this.#hole(`${skipped.toLocaleString('en')} missed, since they came faster than can be drawn; a filter helps`);
      if (event.kind === 'missed') this.#hole(`Broker ${event.broker}: ${event.detail}, because ${event.cause}`);
      else this.rows.push({ key: this.#made++, event });
      this.#after = event.number;
    }
    this.rows = this.rows.slice(-keptRows);
  }

  #hole(text) {
    this.rows.push({ key: this.#made++, hole: text });
  }
}
