// The bus as it runs. Only this page, and only while it is not paused, has the brokers trace.

import { h } from '../lib/dom.js';
import { Feed } from '../lib/feed.js';
import { live, redraw } from '../lib/live.js';
import { choose, query } from '../lib/route.js';
import { sentence } from '../lib/words.js';
import { button, field, heading, notice, panel, select } from '../parts/basics.js';
import { decisions } from '../parts/decisions.js';
import { diagram } from '../parts/diagram.js';

let feed = new Feed('');
let paused = false;

export function trace(cluster, params) {
  const search = query(params);
  if (feed.search !== search) [feed, paused] = [new Feed(search), false];
  const source = paused ? {} : live(`trace${search}`, { every: 300, load: () => collect(feed) });
  let state = feed.rows.length ? 'Live. Scroll up, or select some text, to pause.' : 'Listening. Nothing that matches has crossed the bus yet.';
  if (paused) state = 'Paused.';
  return [
    heading('Trace', h('p', { role: 'status' }, state), h('div.tools', button(paused ? 'Resume' : 'Pause', () => pause(!paused), { class: 'mend' }))),
    filters(cluster, params),
    source.error && !source.lost && notice('warn', 'The trace has stopped.', sentence(source.error)),
    unknown(cluster, params),
    h('div.columns',
      h('section.panel', diagram(cluster.brokers, feed.rows, { onscroll: holdIfRead, onpointerup: holdIfRead })),
      panel('Latest decisions', null, decisions(30, { tabindex: 0, 'aria-label': 'Latest decisions' }))),
  ];
}

// unknown has the server name the nearest. The filter stays, since the name may be about to appear.
function unknown(cluster, { group, topic }) {
  let about = null;
  if (topic && !cluster.placed.some((p) => p.topic === topic)) about = { topic, partition: 0 };
  if (group && !cluster.groups.some((g) => g.id === group)) about = { group };
  const { error, lost } = about ? live(`console/why${query(about)}`, { every: 10_000 }) : {};
  return error && !lost && notice('idle', 'Check the filter.', sentence(error));
}

async function collect(into) {
  const news = await into.fetch();
  if (!paused) into.add(news);
}

function pause(on) {
  paused = on;
  if (!on) {
    getSelection().removeAllRanges();
    document.querySelector('.scroller').scrollTop = 0;
  }
  redraw();
}

// The scroller runs from the bottom, so the newest row stays in view at a scrollTop of 0.
function holdIfRead({ currentTarget: scroller }) {
  const selection = getSelection();
  if (scroller.scrollTop < -4 || (!selection.isCollapsed && scroller.contains(selection.anchorNode))) pause(true);
}

function filters(cluster, params) {
  const bound = (key) => ({ value: params[key] ?? '', onchange: ({ target }) => choose({ [key]: target.value || null }) });
  const text = (label, key, known = []) => field(label, [
    h('input', { ...bound(key), list: `known-${key}`, placeholder: 'Any', spellcheck: 'false' }),
    h('datalist', { id: `known-${key}` }, known.slice(0, 500).map((value) => h('option', { key: value, value }))),
  ]);
  const numeric = (label, key) => field(label, h('input', { ...bound(key), type: 'number', min: 0, placeholder: 'Any' }));
  const toggle = (label, key) => h('label.toggle',
    h('input', { type: 'checkbox', checked: key in params, onchange: ({ target }) => choose({ [key]: target.checked ? 'on' : null }) }), label);
  const kinds = live('console/kinds', { every: 60_000 }).data?.all ?? [params.kind ?? ''].filter(Boolean);
  return h('div.fields', { role: 'group', 'aria-label': 'Filters' },
    text('Topic', 'topic', [...new Set(cluster.placed.map((p) => p.topic))]),
    numeric('Partition', 'partition'),
    text('Group', 'group', cluster.groups.map((g) => g.id)),
    text('Transaction', 'transaction'),
    numeric('Producer', 'producer'),
    field('Broker', select(bound('broker'), [['', 'Any'], ...cluster.brokers.map((b) => [b.id, `Broker ${b.id}`])])),
    field('Kind', select(bound('kind'), [['', 'Any'], ...kinds.map((kind) => [kind, kind])])),
    toggle('Heartbeats', 'heartbeats'),
    toggle('Internal topics', 'internal'));
}
