// How a broker is introduced, wherever it appears.

import { h } from '../lib/dom.js';
import { status } from './basics.js';
import { suffers } from './faults.js';

const afflictions = { kill: 'Killed', 'lose-power': 'Lost power', pause: 'Paused', 'stop-replicas': 'Replicas stopped' };

// condition prefers the fault that was caused to the symptom that the survey saw.
export function condition(b) {
  const action = suffers(b.id, ...Object.keys(afflictions))?.action;
  return action ? { label: afflictions[action], tone: action === 'stop-replicas' ? 'warn' : 'bad' } : b;
}

export const brokerStatus = (b) => status(condition(b).tone, condition(b).label);

export function seat({ controller, voters }, b) {
  if (b.id === controller) return h('span.tag.strong', 'controller');
  return voters.length > 0 && h('span.tag', voters.includes(b.id) ? 'voter' : 'learner');
}
