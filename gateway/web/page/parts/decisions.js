// What the brokers have lately decided, and why.

import { h } from '../lib/dom.js';
import { live } from '../lib/live.js';
import { clock, counted, sentence, subject } from '../lib/words.js';
import { empty, mark, name } from './basics.js';

export function decisions(count, props = {}) {
  const { data, error } = live('console/decisions', { every: 2000 });
  if (!data?.length) return empty(error ? sentence(error) : data === undefined ? 'Asking the brokers…' : 'There are none yet.');
  return [
    error && h('p.note', 'This is stale. ', sentence(error)),
    h('ol.decisions', props, data.slice(0, count).map((d) => h('li', { key: `${d.broker} ${d.time} ${d.kind} ${d.detail}` },
      mark('decision'),
      h('span', h('b', d.kind), ' ', name(subject(d.about)), d.others > 0 && h('small', ` and ${d.partial ? 'at least ' : ''}${counted(d.others, 'other')}`)),
      h('time', { title: `Decided by broker ${d.broker}` }, clock(d.time)),
      h('p', d.detail, d.cause && h('span.cause', `because ${d.cause}`))))),
  ];
}
