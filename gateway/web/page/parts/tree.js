// A broker's supervision tree. Actors that have restarted come first.

import { h } from '../lib/dom.js';
import { live, redraw, request } from '../lib/live.js';
import { counted, number, sentence } from '../lib/words.js';
import { button, found, more, name, status } from './basics.js';
import { faultButton } from './faults.js';

const few = 6;
const many = 300;
const unfolded = new Set();

export function tree(broker, find) {
  const url = `console/actors?broker=${broker}`;
  const { data, error } = live(url, { load: async () => ((await request(url)) ?? []).map(tally) });
  const roots = data && sift(data, find);
  return [
    error && h('p.note', data ? 'This is stale. ' : '', sentence(error)),
    roots?.length === 0 && h('p.note', 'No actor matches.'),
    roots && h('ul.tree', roots.map((actor) => branch(broker, actor))),
  ];
}

// tally adds up the restarts in each branch, and puts the branches that have any first,
// and then those that hold anything.
function tally(actor) {
  const children = (actor.children ?? []).map(tally).sort((a, b) => (b.trouble > 0) - (a.trouble > 0) || (b.children.length > 0) - (a.children.length > 0));
  return { ...actor, children, trouble: children.reduce((sum, child) => sum + child.trouble, (actor.restarts ?? 0) + (actor.down ? 1 : 0)) };
}

function sift(actors, find) {
  return actors
    .map((actor) => (found(actor.name, find) ? actor : { ...actor, children: sift(actor.children, find) }))
    .filter((actor) => found(actor.name, find) || actor.children.length);
}

function branch(broker, actor) {
  const { children } = actor;
  const open = unfolded.has(actor.name);
  const fold = () => {
    if (!unfolded.delete(actor.name)) unfolded.add(actor.name);
    redraw();
  };
  return h('li', { key: actor.name },
    h('div.actor',
      name(actor.name),
      children.length > few && button(open ? 'Show fewer' : `Show all ${number(children.length)}`, fold, { class: 'quiet', 'aria-expanded': open }),
      actor.down && status('bad', 'Down'),
      actor.restarts > 0 && status('warn', counted(actor.restarts, 'restart')),
      faultButton('Crash', { action: 'crash', broker, actor: actor.name }, { class: 'quiet harm', 'aria-label': `Crash ${actor.name}` })),
    actor.last_failure && h('p.failure', actor.last_failure),
    children.length > 0 && h('ul', children.slice(0, open ? many : few).map((child) => branch(broker, child))),
    open && more(many, children.length));
}
