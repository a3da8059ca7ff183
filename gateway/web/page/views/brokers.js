// The brokers and their quorum, beside the supervision tree of the one that is open.

import { h } from '../lib/dom.js';
import { link } from '../lib/route.js';
import { brokers as named, listed, number } from '../lib/words.js';
import { empty, facts, finder, heading, name, panel, status } from '../parts/basics.js';
import { brokerStatus, seat } from '../parts/brokers.js';
import { chooser, opened } from '../parts/chooser.js';
import { killButton } from '../parts/faults.js';
import { tree } from '../parts/tree.js';

const idOf = (b) => String(b.id);

export function brokers(cluster, { find, open }) {
  const chosen = opened(cluster.brokers, cluster.brokers, idOf);
  const row = (b) => [
    h('div.title', h('span.line', h('span.name', `Broker ${b.id}`), seat(cluster.quorum, b)), h('small', name(b.address))),
    brokerStatus(b),
  ];
  return [
    heading('Brokers', h('div.tools', finder('Find an actor', find))),
    h('div.columns',
      h('div.stack', quorum(cluster), h('section.panel.of-brokers', chooser('Brokers', cluster.brokers, idOf, row))),
      h('div.detail', chosen ? detail(chosen, find) : open && h('section.panel', empty('There is no broker ', name(open), '.')))),
  ];
}

function quorum({ quorum: { controller, voters, lost }, brokers, blind }) {
  const answering = brokers.filter((b) => voters.includes(b.id) && !b.silence).length;
  const needed = Math.floor(voters.length / 2) + 1;
  let state = status('good', 'Healthy');
  if (blind) state = status('idle', 'Not known');
  else if (lost) state = status('bad', 'Lost');
  else if (!controller) state = status('warn', 'Electing');
  else if (answering < voters.length) state = status('warn', answering > needed ? 'Degraded' : 'None to spare');
  return panel('Metadata quorum', state,
    facts(['Controller', controller ? `Broker ${controller}` : 'None'], ['Voters', listed(voters) || '–'], ['Answering', voters.length ? `${answering}, needs ${needed}` : '–']));
}

function detail(b, find) {
  return panel(`Broker ${b.id}`, brokerStatus(b),
    facts(['Address', name(b.address || '–')], ['Leads', number(b.leads)], ['Replicas', number(b.holds)], ['In sync', number(b.inSync)]),
    b.unheard && h('p', status('warn', `Out of contact with ${named(b.unheard)}`)),
    h('div.actions', killButton(b.id), h('a.button', { href: link('trace', { broker: b.id }) }, 'Trace')),
    h('h3', 'Supervision tree'),
    b.silence ? h('p.note', `It cannot be shown, because ${b.silence}.`) : tree(b.id, find));
}
