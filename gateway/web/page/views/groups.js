// Every consumer group, beside the one that is open.

import { h } from '../lib/dom.js';
import { link } from '../lib/route.js';
import { capital, number } from '../lib/words.js';
import { empty, facts, finder, found, heading, more, name, panel, status, table } from '../parts/basics.js';
import { chooser, opened } from '../parts/chooser.js';
import { groupRow, lagBar, mostLag, noGroups, totalLag } from '../parts/groups.js';
import { why } from '../parts/why.js';

const mostRows = 50;
const idOf = (g) => g.id;

export function groups(cluster, { find, open }) {
  const shown = cluster.groups.filter((g) => found(g.id, find));
  const chosen = opened(cluster.groups, shown, idOf);
  const most = mostLag(cluster.groups);
  return [
    heading('Groups', h('div.tools', finder('Find a group', find))),
    h('div.columns',
      h('section.panel.of-groups', shown.length ? chooser('Groups', shown, idOf, (g) => groupRow(g, most))
        : find ? empty('No group matches.') : noGroups()),
      h('div.detail', chosen ? detail(chosen) : open && panel(name(open), null, why({ group: open })))),
  ];
}

function detail(g) {
  return panel(name(g.id), status(g.tone, g.state),
    h('div.halves',
      h('div.stack',
        facts(['Lag', totalLag(g)], ['Members', number(g.members.length)], ['Protocol', capital(g.type)], ['Coordinator', `Broker ${g.coordinator}`]),
        h('div.actions', h('a.button', { href: link('trace', { group: g.id }) }, 'Trace')),
        members(g.members),
        offsets(g.positions)),
      why({ group: g.id })));
}

function members(all) {
  const row = (m) => h('tr', { key: m.id }, h('td', name(m.client_id), h('br'), h('small', name(m.id))), h('td', m.host.replace(/^\//, '')));
  return h('div.stack',
    h('h3', 'Members'),
    all.length ? table(['Client and member id', 'Host'], all.slice(0, mostRows).map(row)) : h('p.note', 'It has none now.'),
    more(mostRows, all.length));
}

function offsets(all) {
  const most = mostLag(all);
  const shown = all.length > mostRows ? all.toSorted((a, b) => b.lag - a.lag).slice(0, mostRows) : all;
  const row = (p, open = `${p.topic}/${p.partition}`) => h('tr', { key: open },
    h('td', h('a', { href: link('partitions', { open }) }, name(open))),
    h('td.number', number(p.committed)), h('td.number', number(p.lag)), h('td.wide', lagBar(p.lag, most)));
  return h('div.stack',
    h('h3', shown === all ? 'Offsets' : 'Offsets, furthest behind first'),
    all.length ? table(['Partition', '#Committed', '#Lag', ''], shown.map((p) => row(p))) : h('p.note', 'It has committed none.'),
    more(mostRows, all.length));
}
