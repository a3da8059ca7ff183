// A sequence diagram, with a lifeline for each broker and one that the clients share.

import { h } from '../lib/dom.js';
import { preciseClock, subject } from '../lib/words.js';
import { mark, name } from './basics.js';
import { condition } from './brokers.js';

const roomyLanes = 7;
const longestClient = 32;
const drawn = new WeakMap();

export function diagram(brokers, rows, props) {
  const lanes = ['clients', ...brokers.map((b) => `broker ${b.id}`)];
  const layout = lanes.join();
  const row = (each) => {
    if (drawn.get(each)?.layout !== layout) drawn.set(each, { layout, node: each.hole ? hole(each) : step(each, lanes) });
    return drawn.get(each).node;
  };
  const head = (b) => h('span', { title: `Broker ${b.id}: ${condition(b).label}` },
    h('b', mark(condition(b).tone), lanes.length > roomyLanes ? b.id : `Broker ${b.id}`));
  return h('div.diagram', { '--lanes': lanes.length, class: lanes.length > roomyLanes && 'crowded' },
    h('div.step.heads', h('span', 'Time'), h('div', h('span', h('b', 'Clients')), brokers.map(head)), h('span', 'Detail')),
    h('div.scroller', { tabindex: 0, role: 'group', 'aria-label': 'Events, newest last', ...props }, h('div',
      h('div.step.lifelines', h('div', lanes.map(() => h('span')))),
      h('ol', rows.map(row)))));
}

const hole = ({ key, hole }) => h('li.hole', { key }, mark('warn'), hole);

function step({ key, event }, lanes) {
  const lane = (party) => Math.max(0, lanes.indexOf(party));
  return h('li.step', { key, class: (event.decision && 'decision') || (event.dropped && 'dropped') },
    h('time', preciseClock(event.time)),
    h('div.lanes', { title: [event.from, event.to].filter(Boolean).join(' → ') }, drawing(event, lane(event.from), event.to ? lane(event.to) : null, lanes.length)),
    h('p',
      subject(event.about) && [name(subject(event.about)), ' '],
      event.detail,
      event.dropped && h('b', ' dropped by a fault'),
      event.cause && h('span.cause', `because ${event.cause}`)));
}

function drawing({ kind, decision, dropped, from: sender, to: receiver }, from, to, count) {
  const x = (lane) => `${(100 * (lane + 0.5)) / count}%`;
  const at = (lane, d, className) => h('svg', { x: x(lane), y: 19 }, h('path', { d, class: className }));
  const picture = (...parts) => h('svg', {
    role: 'img', class: /-reply$|^ack$|^outcome$|^marked$/.test(kind) && 'reply', 'aria-label': receiver ? `${kind} from ${sender} to ${receiver}` : `${kind} on ${sender}`,
  }, parts);
  const beside = (gap) => h('text', from < count - 1 ? { x: x(from), dx: gap, y: 18 } : { x: x(from), dx: -12, y: 18, 'text-anchor': 'end' }, kind);
  if (to === null) return picture(at(from, decision ? 'M0 -12l7 7l-7 7l-7 -7z' : 'M-3 -11h6v12h-6z'), beside(13));
  if (to === from) return picture(at(from, 'M0 -10h12a5 5 0 0 1 0 10h-8', 'shaft'), at(from, 'M0 0l7 -3.5v7z'), beside(23));
  // The clients share a lifeline, so the label stays beside it and names the one that is meant.
  const client = [sender, receiver].find((party) => !party.startsWith('broker '))?.replace(/^client /, '');
  const [origin, rightwards] = client === undefined ? [from, to > from] : [0, true];
  return picture(
    h('line.shaft', { x1: x(from), x2: x(to), y1: 19, y2: 19 }),
    dropped ? at(to, 'M-4 -4l8 8m0 -8l-8 8', 'shaft') : at(to, to > from ? 'M0 0l-8 -3.5v7z' : 'M0 0l8 -3.5v7z'),
    h('text', { x: x(origin), dx: rightwards ? 11 : -11, y: 14, 'text-anchor': rightwards ? 'start' : 'end' },
      kind, client && h('tspan', { dx: 6 }, client.length > longestClient ? `${client.slice(0, longestClient)}…` : client)));
}
