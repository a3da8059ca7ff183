// A group in one row, and lag as a bar.

import { h } from '../lib/dom.js';
import { counted, number } from '../lib/words.js';
import { empty, name, status } from './basics.js';

export const noGroups = () => empty('No broker that answers coordinates a group.');
export const totalLag = (g) => (g.lagIsPartial ? '≥ ' : '') + number(g.lag);
export const lagBar = (lag, most) => h('span.lag', { '--share': `${(100 * Math.max(lag, 0)) / Math.max(most, 1)}%` });
export const mostLag = (items) => items.reduce((most, item) => Math.max(most, item.lag), 100);

export const groupRow = (g, most) => [
  h('div.title', name(g.id), h('span.line', status(g.tone, g.state), h('small', counted(g.members.length, 'member')))),
  lagBar(g.lag, most),
  h('div.figure', totalLag(g), h('small', 'lag')),
];
