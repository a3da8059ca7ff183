// Every partition, trouble first, beside the one that is open.

import { h } from '../lib/dom.js';
import { partitionStates } from '../lib/health.js';
import { choose, link } from '../lib/route.js';
import { capital, number } from '../lib/words.js';
import { button, empty, facts, finder, found, heading, mark, name, panel, table } from '../parts/basics.js';
import { chooser, opened } from '../parts/chooser.js';
import { faultButton } from '../parts/faults.js';
import { partitionMap } from '../parts/map.js';
import { bars, noTopics, partitionRow, role, stateOf } from '../parts/replicas.js';
import { why } from '../parts/why.js';

const nameOf = (p) => p.name;

export function partitions(cluster, { find, state, open }) {
  const named = cluster.partitions.filter((p) => found(p.name, find));
  const shown = named.filter((p) => !state || p.state === state);
  const chosen = opened(cluster.partitions, shown, nameOf);
  return [
    heading('Partitions', h('div.tools', states(named, state), finder('Find a topic or partition', find))),
    h('div.columns',
      h('section.panel.of-partitions',
        cluster.partitions.length > 100 && partitionMap(cluster),
        shown.length > 0 && chooser('Partitions', shown, nameOf, partitionRow),
        shown.length === 0 && (cluster.partitions.length ? empty('No partition matches.') : noTopics(cluster))),
      h('div.detail', chosen ? detail(chosen) : open && h('section.panel', empty('There is no partition ', name(open), '.')))),
  ];
}

function states(partitions, current = '') {
  const choice = (state, label, count) => (count > 0 || state === current || !state) &&
    button([label, h('b', number(count))], () => choose({ state: state || null, from: null }), { key: state, 'aria-pressed': state === current });
  return h('div.choices', { role: 'group', 'aria-label': 'Show' },
    choice('', 'All', partitions.length),
    Object.entries(partitionStates).map(([state, { tone, label }]) => choice(state, [mark(tone), label], partitions.filter((p) => p.state === state).length)));
}

function detail(p) {
  const about = { topic: p.topic, partition: p.partition };
  const inSync = p.replicas.filter((r) => r.in_sync).length;
  return panel(name(p.name), stateOf(p),
    facts(
      ['Leader', p.leader < 0 ? 'None' : `Broker ${p.leader}`],
      ['Leader epoch', number(p.leader_epoch)],
      ['ISR', `${inSync} of ${p.replicas.length}, needs ${p.min_insync_replicas}`],
      ['High watermark', number(p.high_watermark)],
      ['Last stable offset', number(p.last_stable_offset)]),
    h('div.actions',
      faultButton('Kill the leader', { action: 'kill', broker: p.leader }, { off: p.leader < 0 }),
      faultButton('Crash its replica', { action: 'crash', broker: p.leader, actor: `replica ${p.name}` }, { off: p.leader < 0 }),
      h('a.button', { href: link('trace', about) }, 'Trace')),
    bars(p, p.length),
    h('p.legend', h('span.committed', 'committed'), h('span.uncommitted', 'not yet committed'), h('span.watermark', 'high watermark')),
    why(about),
    table(['Broker', 'Role', '#Start', '#End'], p.replicas.map((r, i) => h('tr', { key: r.broker },
      h('td', h('a', { href: link('brokers', { open: r.broker }) }, `Broker ${r.broker}`)),
      h('td', capital(role(p, r)), i === 0 && h('small', ' preferred')),
      h('td.number', number(r.start_offset)),
      h('td.number', number(r.end_offset))))));
}
