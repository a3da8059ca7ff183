// A partition's replicas as bars, with the high watermark across them.

import { h } from '../lib/dom.js';
import { partitionStates } from '../lib/health.js';
import { number } from '../lib/words.js';
import { empty, name, status } from './basics.js';

export const stateOf = (p) => status(partitionStates[p.state].tone, partitionStates[p.state].label);

export const noTopics = ({ id }) => (id ? empty('There is no topic yet. Make one with ', h('code', 'troupe topic create'), '.') : empty('No broker has told of any.'));

export function role(p, r) {
  if (r.broker === p.leader) return 'leader';
  return r.in_sync ? 'in sync' : 'out of sync';
}

function standing(p, r) {
  if (r.end_offset < 0) return r.in_sync ? `${role(p, r)}, silent` : 'no answer';
  const behind = p.high_watermark - r.end_offset;
  return !r.in_sync && behind > 0 ? `out, ${number(behind)} behind` : role(p, r);
}

// bars draws the offsets from p.from on, with room for so many.
export function bars(p, room) {
  const at = (offset) => `${(100 * Math.max(0, offset - p.from)) / Math.max(room, 1)}%`;
  const known = p.high_watermark >= 0;
  return h('div.bars', { '--watermark': known ? at(p.high_watermark) : null, class: known && 'watermarked' },
    p.replicas.map((r) => h('div.replica', { key: r.broker, class: `${role(p, r).replaceAll(' ', '-')}${r.end_offset < 0 ? ' silent' : ''}` },
      h('span.holder', h('span.unseen', 'broker '), r.broker),
      h('span.track', r.end_offset >= 0 && h('span.log', {
        '--start': at(r.start_offset), '--end': at(r.end_offset), '--committed': at(known ? Math.min(p.high_watermark, r.end_offset) : r.end_offset),
      })),
      h('span.standing', standing(p, r)))));
}

// The partitions of a topic share a scale, so that a skew shows.
export const partitionRow = (p) => [
  h('div.title', name(p.name), stateOf(p)),
  bars(p, p.longestInTopic),
  h('div.figure', number(p.high_watermark), h('small', 'high watermark')),
];
