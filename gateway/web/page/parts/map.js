// Every partition as one cell, so that a thousand can be taken in at a glance.

import { h } from '../lib/dom.js';
import { partitionStates } from '../lib/health.js';
import { link } from '../lib/route.js';

const mostCells = 2000;
const drawn = new WeakMap();

// The lists say the same in words, so the map is no stop for the keyboard.
export function partitionMap(cluster) {
  if (!drawn.has(cluster)) {
    const cells = cluster.placed.length > mostCells ? cluster.partitions.slice(0, mostCells) : cluster.placed;
    drawn.set(cluster, h('div.map', { 'aria-hidden': true }, cells.map((p) => h('a', {
      class: partitionStates[p.state].tone, href: link('partitions', { open: p.name }), tabindex: -1, title: `${p.name}: ${partitionStates[p.state].label}`,
    }))));
  }
  return drawn.get(cluster);
}
