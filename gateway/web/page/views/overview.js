// The cluster on one screen, with whatever is wrong first.

import { h } from '../lib/dom.js';
import { partitionStates } from '../lib/health.js';
import { link } from '../lib/route.js';
import { brokers, capital, counted, listed, number } from '../lib/words.js';
import { facts, heading, panel } from '../parts/basics.js';
import { brokerStatus, condition, seat } from '../parts/brokers.js';
import { decisions } from '../parts/decisions.js';
import { killButton } from '../parts/faults.js';
import { groupRow, mostLag, noGroups } from '../parts/groups.js';
import { partitionMap } from '../parts/map.js';
import { noTopics, partitionRow } from '../parts/replicas.js';

const shown = 4;

export function overview(cluster) {
  const own = cluster.partitions.filter((p) => !p.internal);
  // The internal topics' hundred partitions would bury a small cluster's own, unless they are the worst off.
  const worst = cluster.partitions[0];
  const first = worst?.internal && partitionStates[worst.state].tone === 'bad' ? [worst, ...own] : own;
  const most = mostLag(cluster.groups);
  return [
    heading(headline(cluster), !cluster.blind && h('p', summary(cluster, own))),
    h('div.cards', { class: cluster.brokers.length > 4 && 'many' }, cluster.brokers.map((b) => card(cluster, b))),
    h('div.columns',
      h('div.stack',
        panel('Partitions', all('partitions', cluster.partitions),
          own.length > shown && partitionMap(cluster),
          first.length === 0 ? noTopics(cluster)
            : h('div.rows.of-partitions', first.slice(0, shown).map((p) => row('partitions', p.name, partitionRow(p))))),
        panel('Groups', all('groups', cluster.groups),
          cluster.groups.length === 0 ? noGroups()
            : h('div.rows.of-groups', cluster.groups.slice(0, shown).map((g) => row('groups', g.id, groupRow(g, most)))))),
      panel('Latest decisions', h('a', { href: link('trace') }, 'Watch the bus'), decisions(own.length > shown ? 8 : 5))),
  ];
}

const all = (page, items) => items.length > 0 && h('a', { href: link(page) }, `All ${number(items.length)}`);
const row = (page, open, cells) => h('a.row', { key: open, href: link(page, { open }) }, cells);

function headline(cluster) {
  const having = (tone) => cluster.brokers.filter((b) => condition(b).tone === tone).map((b) => b.id);
  const say = (ids, what) => `${ids.length > 4 ? `${ids.length} brokers` : capital(brokers(ids))} ${ids.length === 1 ? 'is' : 'are'} ${what}`;
  if (having('bad').length) return say(having('bad'), 'down');
  if (having('warn').length) return say(having('warn'), 'in trouble');
  if (cluster.quorum.lost) return 'There is no controller';
  return cluster.partitions.some((p) => p.state !== 'healthy') ? 'Some partitions are in trouble' : 'All is well';
}

function summary({ partitions }, own) {
  const troubles = { offline: 'offline', short: 'below min.insync.replicas', silent: 'led by a silent broker', under: 'under-replicated' };
  const counts = Object.entries(troubles).map(([state, words]) => [own.filter((p) => p.state === state).length, words]).filter(([n]) => n);
  const internal = partitions.filter((p) => p.internal && p.state !== 'healthy').length;
  const whole = `${counted(own.length, 'partition')} in ${counted(new Set(own.map((p) => p.topic)).size, 'topic')}`;
  const state = counts.length ? `: ${listed(counts.map(([n, words]) => `${number(n)} ${words}`))}` : own.length ? ', all in sync' : '';
  return `${whole}${state}.${internal ? ` ${counted(internal, 'internal partition')} ${internal === 1 ? 'is' : 'are'} in trouble.` : ''}`;
}

function card(cluster, b) {
  return h('section.card', { key: b.id, class: condition(b).tone },
    h('header', h('h2', h('a', { href: link('brokers', { open: b.id }) }, `Broker ${b.id}`)), seat(cluster.quorum, b)),
    killButton(b.id),
    brokerStatus(b),
    facts(['Leads', number(b.leads)], ['In sync', `${number(b.inSync)} of ${number(b.holds)}`]));
}
