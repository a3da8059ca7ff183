// Causing faults, and showing those that are in force.

import { h } from '../lib/dom.js';
import { live, redraw, refresh, request } from '../lib/live.js';
import { link } from '../lib/route.js';
import { sentence } from '../lib/words.js';
import { button, mark, notice } from './basics.js';

const shownInBar = 3;
const pending = new Set();
let latest = null;

export function faultState() {
  const { data, error } = live('console/faults');
  return { known: Boolean(data), error, allowed: data?.allowed ?? false, observer: data?.observer ?? false, inForce: data?.faults ?? [] };
}

export const suffers = (broker, ...actions) => faultState().inForce.find((f) => f.broker === broker && actions.includes(f.action));
export const isDown = (broker) => Boolean(suffers(broker, 'kill', 'lose-power'));

// cause takes the words of the button that was pressed, to say what it is waiting for.
export async function cause(words, fault) {
  const key = JSON.stringify(fault);
  if (pending.has(key)) return;
  pending.add(key);
  tell(notice('idle', `${words}.`, 'Waiting for the cluster to settle…'));
  try {
    await request('api/faults', fault);
    tell(notice('good', `${words}.`, 'Done.'), 2000);
  } catch (failure) {
    tell(notice('bad', `${words}.`, sentence(failure.message)), 15_000);
  }
  pending.delete(key);
  refresh();
}

function tell(message, lasting = Infinity) {
  latest = { message, until: Date.now() + lasting };
  redraw();
}

export const outcome = () => latest?.until > Date.now() && latest.message;

export function faultButton(label, fault, props = {}) {
  const kind = ['restart', 'resume', 'heal'].includes(fault.action) ? 'mend' : 'harm';
  return faultState().allowed && button(label, () => cause(props['aria-label'] ?? label, fault), { class: kind, ...props });
}

// One button goes both ways, so the focus stays on it.
export function killButton(broker) {
  const [label, action] = isDown(broker) ? ['Restart', 'restart'] : ['Kill', 'kill'];
  return faultButton(label, { action, broker }, { 'aria-label': `${label} broker ${broker}` });
}

export function refusedNote() {
  if (faultState().observer) return h('p.note', "The observer's secret cannot cause faults or heal them. That takes the brokers' own.");
  return h('p.note', 'Faults are off in this cluster. They are on under ', h('code', 'troupe dev'),
    ', and for brokers started with ', h('code', 'troupe serve --allow-faults'), '.');
}

export function faultsBar() {
  const { inForce } = faultState();
  const others = inForce.length - shownInBar;
  return inForce.length > 0 && h('aside.in-force', { 'aria-label': 'Faults in force' },
    mark('warn'),
    h('a', { href: link('faults') }, inForce.length === 1 ? 'Fault in force' : 'Faults in force'),
    h('span', sentence(inForce.slice(0, shownInBar).map((f) => f.text).join('; ') + (others > 0 ? `; and ${others} more` : ''))),
    faultButton('Heal all', { action: 'heal' }));
}
